/* The streams of a shell's commands. Runs as the caller, in init. */
#include "daemon/init/shell/pump.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "daemon/init/background/drain.h"
#include "daemon/init/background/process_report.h"
#include "protocol/base/cleanup.h"
#include "protocol/limits.h"

#define SPLICES_PER_TURN 16

static size_t unread_bytes(int fd)
{
    int count = 0;
    return ioctl(fd, FIONREAD, &count) == 0 ? (size_t)count : 0;
}

static ssize_t move_bytes(const struct pump *pump, size_t limit)
{
    return splice(pump->from, NULL, pump->to, NULL, limit, SPLICE_F_NONBLOCK);
}

struct pollfd pump_interest(const struct pump *pump)
{
    if (pump->from < 0 || pump->to < 0)
        return (struct pollfd){.fd = -1};
    if (pump->blocked)
        return (struct pollfd){.fd = pump->to, .events = POLLOUT};
    return (struct pollfd){.fd = pump->from, .events = POLLIN};
}

void pump_move(struct pump *pump)
{
    for (int turn = 0; turn < SPLICES_PER_TURN && pump->from >= 0 && pump->to >= 0; turn++) {
        ssize_t n = move_bytes(pump, MIB_BYTES);
        if (n < 0 && errno == EAGAIN) {
            /* The kernel reports a full destination before it looks for the end of the source. */
            struct pollfd source = {.fd = pump->from, .events = POLLIN};
            pump->blocked = poll(&source, 1, 0) > 0;
            return;
        }
        pump->blocked = false;
        if (n <= 0)
            pump_close(pump);
    }
}

void pump_close(struct pump *pump)
{
    fd_close(&pump->from);
    fd_close(&pump->to);
    pump->blocked = false;
}

static bool make_room(const struct pump *pump, int abort_fd)
{
    int size = fcntl(pump->to, F_GETPIPE_SZ);
    if (size > 0 && size < MIB_BYTES && fcntl(pump->to, F_SETPIPE_SZ, 2 * size) > 0)
        return true;
    struct pollfd fds[] = {{.fd = pump->to, .events = POLLOUT}, {.fd = abort_fd, .events = POLLIN}};
    return poll(fds, ARRAY_SIZE(fds), -1) > 0 && (fds[1].revents == 0 || process_report_serve_next(abort_fd));
}

void pump_finish(struct pump *pump, int abort_fd)
{
    if (pump->from < 0) {
        pump_close(pump);
        return;
    }
    for (size_t left = unread_bytes(pump->from); left > 0;) {
        ssize_t n = move_bytes(pump, left);
        if (n > 0)
            left -= (size_t)n;
        else if (n == 0 || errno != EAGAIN || unread_bytes(pump->from) == 0 || !make_room(pump, abort_fd))
            break;
    }
    char byte;
    if (read(pump->from, &byte, 1) != 0)
        drain_adopt(TAKE_FD(pump->from));
    pump_close(pump);
}
