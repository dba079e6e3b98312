/* The FIFOs between init and the shell. Runs as the caller, outside the command's confinement. */
#include "backends/confine/shell/channel.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "backends/confine/shell/script.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define LIMIT_REPORT_BYTES (16 * PATH_MAX)

int channel_make_fifo(const struct channel *channel, const char *name)
{
    unlinkat(channel->directory_fd, name, 0);
    return mkfifoat(channel->directory_fd, name, 0600) < 0 ? -errno : 0;
}

int channel_open_fifo(const struct channel *channel, const char *name, int access_mode)
{
    cleanup_fd int fd =
        openat(channel->directory_fd, name, access_mode | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return S_ISFIFO(status.st_mode) ? TAKE_FD(fd) : -EINVAL;
}

/* Open at both ends, it never blocks the shell's open and never reads as ended. */
static int make_standing_fifo(const struct channel *channel, const char *name, int *fd, struct error *err)
{
    int r = channel_make_fifo(channel, name);
    if (r >= 0)
        r = channel_open_fifo(channel, name, O_RDWR);
    if (r < 0)
        return error_set(err, r, "cannot make a FIFO for the shell in %s", channel->directory);
    fd_close(fd);
    *fd = r;
    return 0;
}

int channel_move(struct channel *channel, struct error *err)
{
    channel_remove(channel);
    free(channel->directory);
    channel->directory = xasprintf("%s/.shell-XXXXXX", channel->parent);
    if (mkdtemp(channel->directory))
        channel->directory_fd = open(channel->directory, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (channel->directory_fd < 0)
        return error_set(err, -errno, "cannot make a directory for the shell in %s", channel->parent);
    if (mkdirat(channel->directory_fd, NAME_ASIDE, 0500) < 0)
        return error_set(err, -errno, "cannot make a directory for the shell in %s", channel->directory);
    buffer_truncate(&channel->report, 0);
    return make_standing_fifo(channel, NAME_REPORT, &channel->report_fd, err);
}

int channel_open(struct channel *channel, const char *parent, struct error *err)
{
    *channel = (struct channel){.parent = parent, .directory_fd = -1, .script_fd = -1, .report_fd = -1};
    int r = channel_move(channel, err);
    if (r >= 0)
        r = make_standing_fifo(channel, NAME_BASH_SCRIPT, &channel->script_fd, err);
    if (r >= 0 && symlinkat(NAME_BASH_SCRIPT, channel->directory_fd, NAME_SH_SCRIPT) < 0)
        r = error_set(err, -errno, "cannot make a link for the shell in %s", channel->directory);
    return r;
}

void channel_remove(struct channel *channel)
{
    static const char *const names[] = {NAME_BASH_SCRIPT, NAME_SH_SCRIPT, NAME_COMMAND, NAME_REPORT,
                                        NAME_STDIN,       NAME_STDOUT,    NAME_STDERR};
    if (channel->directory_fd < 0)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        unlinkat(channel->directory_fd, names[i], 0);
    unlinkat(channel->directory_fd, NAME_ASIDE, AT_REMOVEDIR);
    fd_close(&channel->directory_fd);
    rmdir(channel->directory);
}

int channel_store_command(const struct channel *channel, const struct buffer *text)
{
    unlinkat(channel->directory_fd, NAME_COMMAND, 0);
    cleanup_fd int fd = openat(channel->directory_fd, NAME_COMMAND, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : write_all(fd, text->data, text->size);
}

bool channel_has_unsent(const struct channel *channel)
{
    return channel->script_sent < channel->script.size;
}

void channel_flush(struct channel *channel)
{
    while (channel_has_unsent(channel)) {
        ssize_t n = write(channel->script_fd, channel->script.data + channel->script_sent,
                          channel->script.size - channel->script_sent);
        if (n <= 0)
            return;
        channel->script_sent += (size_t)n;
    }
    buffer_free(&channel->script);
    channel->script_sent = 0;
}

bool channel_is_exhausted(const struct channel *channel)
{
    int unread = 0;
    return !channel_has_unsent(channel) && ioctl(channel->script_fd, FIONREAD, &unread) == 0 && unread == 0;
}

bool channel_take_report(struct channel *channel, int *ret_number, char **ret_cwd)
{
    struct buffer *report = &channel->report;
    if (report->size > LIMIT_REPORT_BYTES)
        buffer_truncate(report, 0);
    ssize_t n = read(channel->report_fd, buffer_reserve(report, LIMIT_REPORT_BYTES), LIMIT_REPORT_BYTES);
    buffer_commit(report, n > 0 ? (size_t)n : 0);
    if (!memchr(buffer_string(report), '\0', report->size))
        return false;

    char *rest = NULL;
    long number = strtol(report->data, &rest, 10);
    bool valid = rest != report->data && *rest == ' ' && number >= 0 && number <= UCHAR_MAX;
    if (valid) {
        *ret_number = (int)number;
        *ret_cwd = xstrdup(rest + 1);
    }
    buffer_truncate(report, 0);
    return valid;
}
