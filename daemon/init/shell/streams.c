/* Connects a command's FIFOs to the server's pipes. Runs as the caller, in init. */
#include "daemon/init/shell/streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "backends/shell/script.h"
#include "daemon/init/background/drain.h"
#include "daemon/init/background/process_report.h"
#include "protocol/limits.h"

#define SPLICES_PER_TURN 16

static void pump_close(struct pump *pump)
{
    fd_close(&pump->from);
    fd_close(&pump->to);
    pump->blocked = false;
}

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

static bool make_room(const struct pump *pump, int abort_fd)
{
    int size = fcntl(pump->to, F_GETPIPE_SZ);
    if (size > 0 && size < MIB_BYTES && fcntl(pump->to, F_SETPIPE_SZ, 2 * size) > 0)
        return true;
    struct pollfd fds[] = {{.fd = pump->to, .events = POLLOUT}, {.fd = abort_fd, .events = POLLIN}};
    return poll(fds, ARRAY_SIZE(fds), -1) > 0 && (fds[1].revents == 0 || process_report_serve_next(abort_fd));
}

/* Delivers what the FIFO holds now, closes the server's side, and leaves the rest to the drain. */
static void pump_finish(struct pump *pump, int abort_fd)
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

static int make_output(const struct fifos *fifos, const char *name)
{
    int r = fifos_make_fifo(fifos, name);
    return r < 0 ? r : fifos_open_fifo(fifos, name, O_RDONLY);
}

int streams_open(struct streams *streams, const struct fifos *fifos, struct fd_list *pipes, bool has_input)
{
    int r = has_input ? fifos_make_fifo(fifos, NAME_STDIN) : 0;
    if (r < 0)
        return r;
    cleanup_fd int output = make_output(fifos, NAME_STDOUT);
    if (output < 0)
        return output;
    cleanup_fd int errors = make_output(fifos, NAME_STDERR);
    if (errors < 0)
        return errors;

    *streams = STREAMS_CLOSED;
    streams->has_input = has_input;
    if (has_input)
        streams->pumps[STDIN_FILENO].from = TAKE_FD(pipes->fds[STDIN_FILENO]);
    streams->pumps[STDOUT_FILENO] = (struct pump){.from = TAKE_FD(output), .to = TAKE_FD(pipes->fds[STDOUT_FILENO])};
    streams->pumps[STDERR_FILENO] = (struct pump){.from = TAKE_FD(errors), .to = TAKE_FD(pipes->fds[STDERR_FILENO])};
    return 0;
}

bool streams_await_reader(const struct streams *streams)
{
    return streams->pumps[STDIN_FILENO].from >= 0 && streams->pumps[STDIN_FILENO].to < 0;
}

void streams_offer_input(struct streams *streams, const struct fifos *fifos)
{
    struct pump *input = &streams->pumps[STDIN_FILENO];
    if (!streams->has_input || input->to >= 0)
        return;
    /* Fails until the shell is opening the other end. After the end of the input, the open and close release a
     * program that opens /dev/stdin anew. */
    cleanup_fd int fd = fifos_open_fifo(fifos, NAME_STDIN, O_WRONLY);
    if (fd >= 0 && input->from >= 0)
        input->to = TAKE_FD(fd);
}

bool streams_have_output_open(const struct streams *streams)
{
    return streams->pumps[STDOUT_FILENO].from >= 0 || streams->pumps[STDERR_FILENO].from >= 0;
}

bool streams_are_emptying(const struct streams *streams)
{
    struct pollfd fds[] = {{.fd = streams->pumps[STDOUT_FILENO].from}, {.fd = streams->pumps[STDERR_FILENO].from}};
    return poll(fds, ARRAY_SIZE(fds), 0) > 0; /* only a hang-up is reported */
}

void streams_finish(struct streams *streams, int abort_fd)
{
    pump_close(&streams->pumps[STDIN_FILENO]);
    pump_finish(&streams->pumps[STDOUT_FILENO], abort_fd);
    pump_finish(&streams->pumps[STDERR_FILENO], abort_fd);
    streams->has_input = false;
}
