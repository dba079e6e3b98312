#include "daemon/server/loop/task.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <uv.h>

#include "daemon/server/loop/list.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define sanitizer_leave_stack __sanitizer_start_switch_fiber
#define sanitizer_enter_stack __sanitizer_finish_switch_fiber
#define sanitizer_forget_stack ASAN_UNPOISON_MEMORY_REGION
#else
#define sanitizer_leave_stack(save, bottom, size) ((void)(save))
#define sanitizer_enter_stack(saved, ret_bottom, ret_size) ((void)(saved), (void)(ret_bottom), (void)(ret_size))
#define sanitizer_forget_stack(bottom, size) ((void)0)
#endif

/* Address space; only the pages that a task touches cost memory. */
#define STACK_BYTES (512UL * 1024)
#define GUARD_BYTES (64UL * 1024)
#define SPARE_TASKS 64

struct context {
    ucontext_t registers;
    const void *stack;
    size_t stack_size;
};

struct task {
    struct link link; /* in `ready` or `spare` */
    struct context context;
    char *mapping;
    uv_timer_t timer;
    void (*function)(void *); /* NULL once it has returned */
    void *argument;
    bool is_ready;
    bool interrupted;
};

static struct {
    struct context context;
    struct task *current;
    struct task *observer; /* see task_observe_ends() */
    struct list ready;
    struct list spare;
    int64_t alive;
    uv_check_t after_poll;
    uv_idle_t while_ready;
} scheduler;

static void finish_switch(void *sanitizer_state)
{
    /* A task is only ever entered from the loop, whose stack the sanitizer describes to us here. */
    const void **ret_stack = scheduler.current ? &scheduler.context.stack : NULL;
    size_t *ret_size = scheduler.current ? &scheduler.context.stack_size : NULL;
    sanitizer_enter_stack(sanitizer_state, ret_stack, ret_size);
}

/* Not swapcontext(), for which AddressSanitizer wipes what it knows of the stack. */
__attribute__((noinline)) static void switch_context(struct context *from, const struct context *to)
{
    volatile bool resumed = false;
    void *sanitizer_state = NULL;
    getcontext(&from->registers);
    if (!resumed) {
        resumed = true;
        sanitizer_leave_stack(&sanitizer_state, to->stack, to->stack_size);
        setcontext(&to->registers);
    }
    finish_switch(sanitizer_state);
}

static void leave_for_loop(struct task *task)
{
    scheduler.current = NULL;
    switch_context(&task->context, &scheduler.context);
}

static void task_main(void)
{
    finish_switch(NULL);
    for (struct task *task = scheduler.current;;) {
        task->function(task->argument);
        task->function = NULL;
        leave_for_loop(task);
    }
}

static void prepare_context(struct task *task)
{
    ucontext_t *registers = &task->context.registers;
    getcontext(registers);
    registers->uc_stack = (stack_t){.ss_sp = task->mapping + GUARD_BYTES, .ss_size = STACK_BYTES};
    makecontext(registers, task_main, 0);
}

static struct task *task_new(void)
{
    struct task *task = xcalloc(1, sizeof(*task));
    task->mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (task->mapping == MAP_FAILED || mprotect(task->mapping + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE) < 0)
        out_of_memory();
    task->context.stack = task->mapping + GUARD_BYTES;
    task->context.stack_size = STACK_BYTES;
    prepare_context(task);
    uv_timer_init(uv_default_loop(), &task->timer);
    task->timer.data = task;
    return task;
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

static void task_free(struct task *task)
{
    sanitizer_forget_stack(task->context.stack, STACK_BYTES);
    munmap(task->mapping, GUARD_BYTES + STACK_BYTES);
    uv_close((uv_handle_t *)&task->timer, on_timer_closed);
}

static void retire(struct task *task)
{
    if (task->is_ready)
        list_remove(&scheduler.ready, &task->link);
    task->is_ready = false;
    scheduler.alive--;
    if (task == scheduler.observer)
        scheduler.observer = NULL;
    task_wake(scheduler.observer);
    if (scheduler.spare.count < SPARE_TASKS)
        list_append(&scheduler.spare, &task->link);
    else
        task_free(task);
}

/* Tasks that become ready meanwhile wait for the next turn, so that the loop keeps polling. */
static void run_ready_tasks(uv_check_t *check)
{
    (void)check;
    for (size_t turns = scheduler.ready.count; turns > 0 && scheduler.ready.first; turns--) {
        struct task *task = LINK_OWNER(scheduler.ready.first, struct task, link);
        list_remove(&scheduler.ready, &task->link);
        task->is_ready = false;
        scheduler.current = task;
        switch_context(&scheduler.context, &task->context);
        if (!task->function)
            retire(task);
    }
    if (scheduler.ready.count == 0)
        uv_idle_stop(&scheduler.while_ready);
}

/* An active idle handle keeps the loop's poll from blocking. */
static void keep_turning(uv_idle_t *idle)
{
    (void)idle;
}

void tasks_init(void)
{
    uv_idle_init(uv_default_loop(), &scheduler.while_ready);
    uv_check_init(uv_default_loop(), &scheduler.after_poll);
    uv_check_start(&scheduler.after_poll, run_ready_tasks);
}

void tasks_trim(size_t kept)
{
    while (scheduler.spare.count > kept) {
        struct task *task = LINK_OWNER(scheduler.spare.first, struct task, link);
        list_remove(&scheduler.spare, &task->link);
        task_free(task);
    }
}

void tasks_free(void)
{
    tasks_trim(0);
    uv_close((uv_handle_t *)&scheduler.after_poll, NULL);
    uv_close((uv_handle_t *)&scheduler.while_ready, NULL);
}

int64_t tasks_alive(void)
{
    return scheduler.alive;
}

void task_observe_ends(void)
{
    scheduler.observer = scheduler.current;
}

struct task *task_start(void (*function)(void *), void *argument)
{
    struct task *task = LINK_OWNER(scheduler.spare.last, struct task, link);
    if (task)
        list_remove(&scheduler.spare, &task->link);
    else
        task = task_new();
    task->function = function;
    task->argument = argument;
    task->interrupted = false;
    scheduler.alive++;
    task_wake(task);
    return task;
}

struct task *task_current(void)
{
    return scheduler.current;
}

static void on_deadline(uv_timer_t *timer)
{
    task_wake(timer->data);
}

bool task_park(int64_t deadline)
{
    struct task *task = scheduler.current;
    if (deadline != NEVER) {
        int64_t left = deadline - monotonic_ms();
        if (left <= 0)
            return false;
        uv_update_time(uv_default_loop());
        uv_timer_start(&task->timer, on_deadline, (uint64_t)left, 0);
    }
    leave_for_loop(task);
    uv_timer_stop(&task->timer);
    return deadline == NEVER || monotonic_ms() < deadline;
}

void task_wake(struct task *task)
{
    if (!task || task->is_ready)
        return;
    task->is_ready = true;
    list_append(&scheduler.ready, &task->link);
    uv_idle_start(&scheduler.while_ready, keep_turning);
}

void task_interrupt(struct task *task)
{
    task->interrupted = true;
    task_wake(task);
}

bool task_is_interrupted(void)
{
    return scheduler.current->interrupted;
}
