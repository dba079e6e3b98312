#include "daemon/server/loop/wait.h"

#include <uv.h>

#include "protocol/base/io.h"

struct waiter {
    struct link link;
    struct task *task;
};

bool condition_wait(struct condition *condition, int64_t deadline)
{
    struct waiter waiter = {.task = task_current()};
    list_append(&condition->waiters, &waiter.link);
    bool in_time = task_park(deadline);
    list_remove(&condition->waiters, &waiter.link);
    return in_time;
}

void condition_broadcast(struct condition *condition)
{
    LIST_EACH (struct waiter, waiter, &condition->waiters, link)
        task_wake(waiter->task);
}

void lock_acquire(struct lock *lock)
{
    struct waiter waiter = {.task = task_current()};
    list_append(&lock->queue.waiters, &waiter.link);
    while (lock->held || lock->queue.waiters.first != &waiter.link)
        task_park(NEVER);
    list_remove(&lock->queue.waiters, &waiter.link);
    lock->held = true;
}

void lock_release(struct lock *lock)
{
    lock->held = false;
    struct waiter *next = LINK_OWNER(lock->queue.waiters.first, struct waiter, link);
    if (next)
        task_wake(next->task);
}

bool lock_is_free(const struct lock *lock)
{
    return !lock->held && !lock->queue.waiters.first;
}

void task_sleep(int64_t duration_ms)
{
    int64_t deadline = monotonic_ms() + duration_ms;
    while (!task_is_interrupted() && task_park(deadline)) {
    }
}

struct offload {
    uv_work_t work;
    void (*function)(void *);
    void *argument;
    struct task *task;
    bool done;
};

static void run_offloaded(uv_work_t *work)
{
    struct offload *offload = work->data;
    offload->function(offload->argument);
}

static void on_offload_done(uv_work_t *work, int status)
{
    (void)status;
    struct offload *offload = work->data;
    offload->done = true;
    task_wake(offload->task);
}

void task_offload(void (*function)(void *), void *argument)
{
    struct offload offload = {.function = function, .argument = argument, .task = task_current()};
    offload.work.data = &offload;
    uv_queue_work(uv_default_loop(), &offload.work, run_offloaded, on_offload_done);
    while (!offload.done)
        task_park(NEVER);
}
