/* The server's tasks, and what they wait for. Tasks only write a trace: cmocka cannot fail on a task's own stack. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <uv.h>

#include "daemon/server/loop/wait.h"
#include "daemon/server/loop/watch.h"
#include "protocol/base/io.h"

#define FOREVER_MS 60000

static struct buffer trace;
static struct lock lock;
static struct condition condition;

static void expect_trace(const char *expected)
{
    while (tasks_alive() > 0)
        uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    assert_string_equal(buffer_string(&trace), expected);
    buffer_free(&trace);
}

static void hold_lock(void *name)
{
    lock_acquire(&lock);
    buffer_printf(&trace, "%s(", (const char *)name);
    task_sleep(1);
    buffer_append_string(&trace, ")");
    lock_release(&lock);
}

static void hold_lock_twice(void *name)
{
    hold_lock(name);
    hold_lock(name);
}

static void test_a_lock_goes_to_its_waiters_in_order_and_nobody_jumps_the_queue(void **state)
{
    (void)state;
    task_start(hold_lock_twice, "a");
    task_start(hold_lock, "b");
    task_start(hold_lock, "c");
    expect_trace("a()b()c()a()");
}

static void test_an_interrupt_does_not_take_a_task_out_of_the_queue_for_a_lock(void **state)
{
    (void)state;
    task_start(hold_lock, "a");
    struct task *waiter = task_start(hold_lock, "b");
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    task_interrupt(waiter);
    expect_trace("a()b()");
}

static void await_condition(void *patience_ms)
{
    bool in_time = condition_wait(&condition, monotonic_ms() + *(const int *)patience_ms);
    buffer_append_string(&trace, in_time ? "woken " : "late ");
}

static void broadcast_once_one_is_left(void *unused)
{
    (void)unused;
    while (condition.waiters.count > 1)
        task_sleep(1);
    condition_broadcast(&condition);
}

static void test_a_wait_ends_with_a_broadcast_or_at_its_deadline(void **state)
{
    (void)state;
    task_start(await_condition, &(int){FOREVER_MS});
    task_start(await_condition, &(int){5});
    task_start(broadcast_once_one_is_left, NULL);
    expect_trace("late woken ");
    assert_int_equal(condition.waiters.count, 0);
}

static void sleep_for(void *duration_ms)
{
    int64_t until = monotonic_ms() + *(const int *)duration_ms;
    task_sleep(*(const int *)duration_ms);
    buffer_append_string(&trace, monotonic_ms() >= until ? "slept " : "cut ");
}

static void test_a_sleep_ignores_a_wake_up_but_not_an_interrupt(void **state)
{
    (void)state;
    struct task *interrupted = task_start(sleep_for, &(int){FOREVER_MS});
    struct task *woken = task_start(sleep_for, &(int){200});
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    task_interrupt(interrupted);
    task_wake(woken);
    expect_trace("cut slept ");

    /* The interrupted task's stack is used again. */
    task_start(sleep_for, &(int){1});
    task_start(sleep_for, &(int){1});
    expect_trace("slept slept ");
}

static void receive_until_the_end(void *fd)
{
    for (int r = -EAGAIN; r != 0;) {
        cleanup_message struct message message = {0};
        r = task_receive(*(const int *)fd, NEVER, &message);
        if (r > 0 && message.type == 2)
            buffer_append_string(&trace, "last ");
    }
    buffer_append_string(&trace, "end");
}

static void send_more_than_fits(void *fd)
{
    while (message_send(*(int *)fd, 1, NULL, NULL) == 0) {
    }
    buffer_printf(&trace, "%s ", task_send(fd, 0, 1, NULL, NULL) == -ETIMEDOUT ? "full" : "room");
    (void)task_send(fd, monotonic_ms() + FOREVER_MS, 2, NULL, NULL);
    fd_close(fd);
}

static void test_a_full_socket_holds_up_only_the_task_that_sends(void **state)
{
    (void)state;
    CLEANUP(socket_pair_close) struct socket_pair pair = SOCKET_PAIR_CLOSED;
    assert_int_equal(socket_pair_open(&pair, NULL, NULL), 0);
    assert_int_equal(fcntl(pair.theirs, F_SETFL, O_NONBLOCK), 0);
    task_start(receive_until_the_end, &pair.theirs);
    task_start(send_more_than_fits, &pair.ours);
    expect_trace("full last end");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_lock_goes_to_its_waiters_in_order_and_nobody_jumps_the_queue),
        cmocka_unit_test(test_an_interrupt_does_not_take_a_task_out_of_the_queue_for_a_lock),
        cmocka_unit_test(test_a_wait_ends_with_a_broadcast_or_at_its_deadline),
        cmocka_unit_test(test_a_sleep_ignores_a_wake_up_but_not_an_interrupt),
        cmocka_unit_test(test_a_full_socket_holds_up_only_the_task_that_sends),
    };
    tasks_init();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
