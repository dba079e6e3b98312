/* Connects a command's FIFOs to the daemon's pipes. Runs as the caller, in init. */
#include "backends/confine/shell/streams.h"

#include <fcntl.h>

#include "backends/confine/shell/script.h"

static int make_output(const struct channel *channel, const char *name)
{
    int r = channel_make_fifo(channel, name);
    return r < 0 ? r : channel_open_fifo(channel, name, O_RDONLY);
}

int streams_open(struct streams *streams, const struct channel *channel, struct fd_list *pipes, bool has_input)
{
    int r = has_input ? channel_make_fifo(channel, NAME_STDIN) : 0;
    if (r < 0)
        return r;
    cleanup_fd int output = make_output(channel, NAME_STDOUT);
    if (output < 0)
        return output;
    cleanup_fd int errors = make_output(channel, NAME_STDERR);
    if (errors < 0)
        return errors;

    *streams = STREAMS_CLOSED;
    streams->has_input = has_input;
    if (has_input)
        streams->relays[STDIN_FILENO].from = TAKE_FD(pipes->fds[STDIN_FILENO]);
    streams->relays[STDOUT_FILENO] = (struct relay){.from = TAKE_FD(output), .to = TAKE_FD(pipes->fds[STDOUT_FILENO])};
    streams->relays[STDERR_FILENO] = (struct relay){.from = TAKE_FD(errors), .to = TAKE_FD(pipes->fds[STDERR_FILENO])};
    return 0;
}

bool streams_await_reader(const struct streams *streams)
{
    return streams->relays[STDIN_FILENO].from >= 0 && streams->relays[STDIN_FILENO].to < 0;
}

void streams_offer_input(struct streams *streams, const struct channel *channel)
{
    struct relay *input = &streams->relays[STDIN_FILENO];
    if (!streams->has_input || input->to >= 0)
        return;
    /* Fails until the shell is opening the other end. After the end of the input, the open and close release a
     * program that opens /dev/stdin anew. */
    cleanup_fd int fd = channel_open_fifo(channel, NAME_STDIN, O_WRONLY);
    if (fd >= 0 && input->from >= 0)
        input->to = TAKE_FD(fd);
}

bool streams_have_output_open(const struct streams *streams)
{
    return streams->relays[STDOUT_FILENO].from >= 0 || streams->relays[STDERR_FILENO].from >= 0;
}

bool streams_are_emptying(const struct streams *streams)
{
    struct pollfd fds[] = {{.fd = streams->relays[STDOUT_FILENO].from}, {.fd = streams->relays[STDERR_FILENO].from}};
    return poll(fds, ARRAY_SIZE(fds), 0) > 0; /* only a hang-up is reported */
}

void streams_finish(struct streams *streams, struct drain *drain, int abort_fd)
{
    relay_close(&streams->relays[STDIN_FILENO]);
    relay_finish(&streams->relays[STDOUT_FILENO], drain, abort_fd);
    relay_finish(&streams->relays[STDERR_FILENO], drain, abort_fd);
    streams->has_input = false;
}
