#include "daemon/init/notifier.h"

#include <assert.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include "daemon/init/rename_calls.h"

/* Linux 6.6: wake the other side on the same CPU. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, __u64)
#define NOTIFY_SYNC_WAKE_UP 1UL

static struct {
    enum {
        NOTIFIER_OFF,
        NOTIFIER_POLLED,
        NOTIFIER_THREADED
    } state;
    const struct sandbox *sandbox;
    int listener;
    pthread_t thread;
} notifier;

/* To hold another call, add it to `naming_calls` in backends/confine/seccomp_filter.c, and its handler here. */
static void answer_one(void)
{
    struct seccomp_notif call = {0};
    if (ioctl(notifier.listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    struct held_call held = {notifier.sandbox, notifier.listener, call.id, (pid_t)call.pid, call.data};
    long result = 0;
    call_handler *backend_answer = notifier.sandbox->backend->answer;
    bool is_known = (backend_answer && backend_answer(&held, &result)) || rename_calls_answer(&held, &result);
    held_call_reply(&held, is_known ? result : -ENOSYS);
}

/* The listener hangs up when the last process under the filter has been reaped. */
static void *answer_all(void *unused)
{
    for (;;) {
        struct pollfd listener = {notifier.listener, POLLIN};
        if (poll(&listener, 1, -1) > 0 && listener.revents & (POLLHUP | POLLNVAL))
            return unused;
        if (listener.revents & POLLIN)
            answer_one();
    }
}

void notifier_open(const struct sandbox *sandbox, int listener)
{
    assert(notifier.state == NOTIFIER_OFF);
    notifier.state = NOTIFIER_POLLED;
    notifier.sandbox = sandbox;
    notifier.listener = listener;
}

struct pollfd notifier_watch(void)
{
    return (struct pollfd){notifier.state == NOTIFIER_POLLED ? notifier.listener : -1, POLLIN};
}

void notifier_woken(const struct pollfd *watch)
{
    if (watch->revents & POLLHUP) {
        notifier.state = NOTIFIER_OFF;
    } else if (watch->revents & POLLIN) {
        (void)ioctl(notifier.listener, NOTIFY_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
        /* A limit on processes may leave no room for the thread. */
        if (pthread_create(&notifier.thread, NULL, answer_all, NULL) == 0)
            notifier.state = NOTIFIER_THREADED;
        else
            answer_one();
    }
}

void notifier_finish(void)
{
    if (notifier.state == NOTIFIER_THREADED)
        pthread_join(notifier.thread, NULL);
    notifier.state = NOTIFIER_OFF;
}
