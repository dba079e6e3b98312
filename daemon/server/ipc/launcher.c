#include "daemon/server/ipc/launcher.h"

#include "daemon/server/loop/wait.h"
#include "daemon/server/loop/watch.h"
#include "protocol/base/io.h"

#define ANSWER_TIMEOUT_MS 60000

static struct {
    int socket_fd;
    struct condition replaced;
} launcher = {.socket_fd = -1};

void launcher_attach(int socket_fd)
{
    fd_close(&launcher.socket_fd);
    launcher.socket_fd = socket_fd;
    condition_broadcast(&launcher.replaced);
}

static int send_request(enum launch_type type, const struct buffer *payload, const struct fd_list *fds,
                        struct error *err)
{
    int64_t deadline = monotonic_ms() + ANSWER_TIMEOUT_MS;
    int r = 0;
    do
        r = task_send(&launcher.socket_fd, deadline, type, payload, fds);
    while ((r == -EPIPE || r == -ECONNRESET) && condition_wait(&launcher.replaced, deadline));
    return r < 0 ? error_set(err, r, "cannot reach the launcher") : 0;
}

int launcher_request(enum launch_type type, const struct buffer *payload, const struct fd_list *fds, struct error *err)
{
    CLEANUP(socket_pair_close) struct socket_pair pair = SOCKET_PAIR_CLOSED;
    int r = socket_pair_open(&pair, fds, err);
    if (r == 0)
        r = send_request(type, payload, &pair.passed, err);
    return r < 0 ? r : TAKE_FD(pair.ours);
}

int launcher_call(enum launch_type type, const struct buffer *payload, const struct fd_list *fds, struct message *ret,
                  struct error *err)
{
    cleanup_fd int fd = launcher_request(type, payload, fds, err);
    if (fd < 0)
        return fd;

    int r = task_receive(fd, monotonic_ms() + ANSWER_TIMEOUT_MS, ret);
    if (r <= 0)
        return error_set(err, r ?: -EPIPE, "the launcher gave no answer");
    return ret->type == LAUNCH_DONE ? 0 : launcher_failure(ret, err);
}

int launcher_failure(const struct message *message, struct error *err)
{
    struct record record = message_record(message);
    record_get_error(&record, err);
    if (message->type != EVENT_FAILED || record_end(&record) < 0)
        return error_raise(err, ERROR_INTERNAL, "unexpected message %u from a helper", message->type);
    return error_negative(err->code);
}
