#include "daemon/init/notifier.h"

#include <assert.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include "backends/confine/seccomp_filter.h"
#include "daemon/init/acl_calls.h"
#include "daemon/init/connect_calls.h"
#include "daemon/init/owner_calls.h"
#include "daemon/init/refusals/refusals.h"
#include "daemon/init/refusals/refused_paths.h"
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

/* To hold another call, add it in compile_seal() of backends/confine/seccomp_filter.c, and its handler here. */
static long answer(const struct held_call *held)
{
    long result = 0;
    call_handler *backend_answer = held->sandbox->backend->answer;
    /* In a sandbox of the command's own making, paths and ids mean other things than they do to init. */
    bool is_nested = held_call_is_nested(held, "user");
    bool names_path = !is_nested && refused_paths_note(held);
    if ((backend_answer && backend_answer(held, &result)) || connect_calls_answer(held, &result))
        return result;
    if (seccomp_call_refusal(held->data.nr) != REFUSED_NEVER)
        return refusals_refuse_call(held);
    if (is_nested)
        return REPLY_CONTINUE;
    if (rename_calls_answer(held, &result) || owner_calls_answer(held, &result) || acl_calls_answer(held, &result))
        return result;
    return names_path ? REPLY_CONTINUE : -ENOSYS;
}

static void answer_one(void)
{
    struct seccomp_notif call = {0};
    if (ioctl(notifier.listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    struct held_call held = {notifier.sandbox, notifier.listener, call.id, (pid_t)call.pid, call.data};
    held_call_reply(&held, answer(&held));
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
    /* The launcher has done this for all but an init that another program has started. */
    (void)seccomp_filter_compile(NULL);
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
