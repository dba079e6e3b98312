/* Tasks are coroutines on the libuv loop, so that a request reads as its steps instead of as a chain of callbacks.
 * One runs at a time, and loses the processor only in a call that is documented to wait. A wait may end early:
 * callers loop on their own condition. Deadlines are in monotonic_ms(). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "protocol/base/io.h"

struct task;

void tasks_init(void);
void tasks_free(void);
/* Frees the stacks of ended tasks, but for `kept`. */
void tasks_trim(size_t kept);
/* How many have started and not yet returned. */
int64_t tasks_alive(void);
/* From now on the calling task is woken whenever another returns. */
void task_observe_ends(void);

/* The task begins after those that are ready now. The pointer is valid until `function` returns. */
struct task *task_start(void (*function)(void *), void *argument);
struct task *task_current(void);

/* Waits for task_wake(). Returns false once the deadline has passed. */
bool task_park(int64_t deadline);
/* `task` may be NULL. */
void task_wake(struct task *task);

/* Wakes the task and tells it that nobody wants its result. Only waits that say so end because of it. */
void task_interrupt(struct task *task);
bool task_is_interrupted(void);
