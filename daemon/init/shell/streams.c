/* Connects a command's FIFOs to the daemon's pipes. Runs as the caller, in init. */
#include "daemon/init/shell/streams.h"

#include <fcntl.h>

#include "backends/shell/script.h"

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
