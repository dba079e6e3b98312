/* What tasks wait for: each other, time, and work that would block the loop. */
#pragma once

#include "daemon/server/loop/list.h"
#include "daemon/server/loop/task.h"
#include "protocol/base/cleanup.h"

/* Zero-initialised is ready for use. */
struct condition {
    struct list waiters;
};

/* Waits for a broadcast, or any other wake-up. Returns false once the deadline has passed. */
bool condition_wait(struct condition *condition, int64_t deadline);
void condition_broadcast(struct condition *condition);

/* First come, first served; not recursive. Zero-initialised is free. */
struct lock {
    bool held;
    struct condition queue;
};

void lock_acquire(struct lock *lock);
void lock_release(struct lock *lock);
/* Whether lock_acquire() would not wait. */
bool lock_is_free(const struct lock *lock);

static inline void lock_leave_scope(struct lock **lock)
{
    lock_release(*lock);
}

/* Until the end of the scope: keeps a lock that has just been taken; or takes one, which may wait. */
#define LOCK_KEEP(taken) CLEANUP(lock_leave_scope) struct lock *kept_ = (taken)
#define LOCK_HOLD(lock) LOCK_KEEP((lock_acquire(lock), (lock)))

/* Waits the whole time, unless the task is interrupted. */
void task_sleep(int64_t duration_ms);
/* Waits while `function` runs on libuv's thread pool. */
void task_offload(void (*function)(void *), void *argument);
