/* The streams of a shell's commands. Runs as the caller, in init. */
#include "backends/confine/shell/relay.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "backends/confine/init/process_report.h"
#include "protocol/base/cleanup.h"
#include "protocol/limits.h"

#define PIPE_BYTES (64 * KIB_BYTES)
#define SPLICES_PER_TURN 16
#define DRAINS_PER_TURN 16

static size_t unread_bytes(int fd)
{
    int count = 0;
    return ioctl(fd, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

static ssize_t move_bytes(const struct relay *relay, size_t limit)
{
    return splice(relay->from, NULL, relay->to, NULL, limit, SPLICE_F_NONBLOCK);
}

struct pollfd relay_interest(const struct relay *relay)
{
    if (relay->from < 0 || relay->to < 0)
        return (struct pollfd){.fd = -1};
    if (relay->blocked)
        return (struct pollfd){.fd = relay->to, .events = POLLOUT};
    return (struct pollfd){.fd = relay->from, .events = POLLIN};
}

void relay_pump(struct relay *relay)
{
    for (int turn = 0; turn < SPLICES_PER_TURN && relay->from >= 0 && relay->to >= 0; turn++) {
        ssize_t n = move_bytes(relay, MIB_BYTES);
        if (n < 0 && errno == EAGAIN) {
            /* The kernel reports a full destination before it looks for the end of the source. */
            struct pollfd source = {.fd = relay->from, .events = POLLIN};
            relay->blocked = poll(&source, 1, 0) > 0;
            return;
        }
        relay->blocked = false;
        if (n <= 0)
            relay_close(relay);
    }
}

void relay_close(struct relay *relay)
{
    fd_close(&relay->from);
    fd_close(&relay->to);
    relay->blocked = false;
}

int drain_open(struct drain *drain)
{
    *drain = (struct drain){.epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
    return drain->epoll_fd < 0 ? -errno : 0;
}

static void drain_adopt(struct drain *drain, int *fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = *fd};
    if (drain->count < LIMIT_DRAINED_STREAMS && epoll_ctl(drain->epoll_fd, EPOLL_CTL_ADD, *fd, &event) == 0) {
        drain->count++;
        *fd = -1;
    }
}

void drain_discard(struct drain *drain)
{
    static char scratch[PIPE_BYTES];
    struct epoll_event events[DRAINS_PER_TURN];
    int count = epoll_wait(drain->epoll_fd, events, DRAINS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        if (read(events[i].data.fd, scratch, sizeof(scratch)) == 0) {
            close(events[i].data.fd);
            drain->count--;
        }
    }
}

static bool make_room(const struct relay *relay, int abort_fd)
{
    int size = fcntl(relay->to, F_GETPIPE_SZ);
    if (size > 0 && size < MIB_BYTES && fcntl(relay->to, F_SETPIPE_SZ, 2 * size) > 0)
        return true;
    struct pollfd fds[] = {{.fd = relay->to, .events = POLLOUT}, {.fd = abort_fd, .events = POLLIN}};
    return poll(fds, ARRAY_SIZE(fds), -1) > 0 && (fds[1].revents == 0 || process_report_serve_next(abort_fd));
}

void relay_finish(struct relay *relay, struct drain *drain, int abort_fd)
{
    if (relay->from < 0) {
        relay_close(relay);
        return;
    }
    for (size_t left = unread_bytes(relay->from); left > 0;) {
        ssize_t n = move_bytes(relay, left);
        if (n > 0)
            left -= (size_t)n;
        else if (n == 0 || errno != EAGAIN || unread_bytes(relay->from) == 0 || !make_room(relay, abort_fd))
            break;
    }
    char byte;
    if (read(relay->from, &byte, 1) != 0)
        drain_adopt(drain, &relay->from);
    relay_close(relay);
}
