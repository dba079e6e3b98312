#include "daemon/init/background.h"

#include "protocol/limits.h"

/* An init has one command. The descriptors do not block; one that has ended is -1. */
static struct fd_list streams;

static bool take_streams(struct sandbox *sandbox, struct message *message)
{
    (void)sandbox;
    if (message->type != CONTROL_DRAIN || message->fds.count > SUPERVISE_EXTRA_FDS)
        return false;
    fd_list_close(&streams);
    streams = message->fds;
    message->fds.count = 0;
    return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's type */
static size_t watch_streams(struct sandbox *sandbox, struct pollfd *fds, int64_t *deadline_ms)
{
    (void)sandbox, (void)deadline_ms;
    for (size_t i = 0; i < streams.count; i++)
        fds[i] = (struct pollfd){.fd = streams.fds[i], .events = POLLIN};
    return streams.count;
}

static void drop_output(struct sandbox *sandbox, const struct pollfd *fds, size_t count)
{
    (void)sandbox;
    static char scratch[64 * KIB_BYTES];
    for (size_t i = 0; i < count; i++) {
        if (!fds[i].revents)
            continue;
        /* A terminal's master gives EIO where a pipe would end. */
        ssize_t size = TEMP_FAILURE_RETRY(read(streams.fds[i], scratch, sizeof(scratch)));
        if (size == 0 || (size < 0 && errno != EAGAIN))
            fd_close(&streams.fds[i]);
    }
}

const struct supervise_hooks background_hooks = {.control = take_streams, .watch = watch_streams, .woken = drop_output};
