#include "daemon/server/loop/watch.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <uv.h>

#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define RETRY_MS 2

struct watch {
    uv_poll_t poll;
    unsigned wanted;
    void (*callback)(void *context, unsigned events);
    void *context;
};

static void on_poll(uv_poll_t *poll, int status, int ready)
{
    struct watch *watch = poll->data;
    unsigned events = (ready & UV_READABLE ? WATCH_READ : 0) | (ready & UV_WRITABLE ? WATCH_WRITE : 0) |
                      (ready & UV_PRIORITIZED ? WATCH_HANG_UP : 0);
    if (status < 0) {
        /* libuv stops the handle on an error; whether to go on is for the callback to say. */
        events = watch->wanted;
        watch->wanted = 0;
        watch_set(watch, events);
    }
    watch->callback(watch->context, events);
}

struct watch *watch_new(int fd, void (*callback)(void *context, unsigned events), void *context)
{
    struct watch *watch = xcalloc(1, sizeof(*watch));
    if (uv_poll_init(uv_default_loop(), &watch->poll, fd) < 0) {
        free(watch);
        return NULL;
    }
    watch->poll.data = watch;
    watch->callback = callback;
    watch->context = context;
    return watch;
}

void watch_set(struct watch *watch, unsigned events)
{
    if (!watch || watch->wanted == events)
        return;
    watch->wanted = events;
    /* UV_DISCONNECT also fires when only one direction has closed. A whole hang-up, though, is reported as any event
     * that was asked for, so ask for one that never happens otherwise. */
    int wanted = (events & WATCH_READ ? UV_READABLE : 0) | (events & WATCH_WRITE ? UV_WRITABLE : 0) |
                 (events & WATCH_HANG_UP ? UV_PRIORITIZED : 0);
    uv_poll_start(&watch->poll, wanted, on_poll);
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void watch_free(struct watch **watch)
{
    if (*watch)
        uv_close((uv_handle_t *)&(*watch)->poll, on_closed);
    *watch = NULL;
}

struct readiness {
    struct task *task;
    bool ready;
};

static void on_readable(void *context, unsigned events)
{
    (void)events;
    struct readiness *readiness = context;
    readiness->ready = true;
    task_wake(readiness->task);
}

bool task_wait_readable(int fd, int64_t deadline)
{
    struct readiness readiness = {.task = task_current()};
    struct watch *watch = watch_new(fd, on_readable, &readiness);
    watch_set(watch, WATCH_READ);
    task_park(watch ? deadline : MIN(deadline, monotonic_ms() + RETRY_MS));
    watch_free(&watch);
    return readiness.ready;
}

bool task_await_readable(int fd, int64_t patience_ms)
{
    for (int64_t deadline = monotonic_ms() + patience_ms; fd >= 0 && monotonic_ms() < deadline;)
        if (task_wait_readable(fd, deadline))
            return true;
    return false;
}

int task_receive(int fd, int64_t deadline, struct message *ret)
{
    int r = 0;
    while ((r = message_receive(fd, ret)) == -EAGAIN && monotonic_ms() < deadline)
        task_wait_readable(fd, deadline);
    return r == -EAGAIN ? -ETIMEDOUT : r;
}

int task_send(const int *fd, int64_t deadline, uint32_t type, const struct buffer *payload, const struct fd_list *fds)
{
    for (;;) {
        int r = *fd < 0 ? -EPIPE : message_send(*fd, type, payload, fds);
        if (r != -EAGAIN && r != -ETOOMANYREFS)
            return r;
        /* A full socket is rare, and its one watch may be taken by a reader. */
        int64_t now = monotonic_ms();
        if (now >= deadline)
            return -ETIMEDOUT;
        task_park(now + RETRY_MS);
    }
}

int socket_pair_open(struct socket_pair *pair, const struct fd_list *others, struct error *err)
{
    int ends[2];
    if (socket_pair_new(&ends[0], &ends[1]) < 0)
        return error_set(err, -errno, "the daemon cannot make a socket");
    (void)fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *pair = (struct socket_pair){ends[0], ends[1], {{ends[1]}, 1}};
    for (size_t i = 0; others && i < others->count; i++)
        fd_list_add(&pair->passed, others->fds[i]);
    return 0;
}

void socket_pair_close(struct socket_pair *pair)
{
    fd_close(&pair->ours);
    fd_close(&pair->theirs);
}
