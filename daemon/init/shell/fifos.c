/* The FIFOs between init and the shell. Runs as the caller, outside the command's confinement. */
#include "daemon/init/shell/fifos.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "backends/shell/script.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

#define LIMIT_REPORT_BYTES (16 * PATH_MAX)

int fifos_make_fifo(const struct fifos *fifos, const char *name)
{
    unlinkat(fifos->directory_fd, name, 0);
    return mkfifoat(fifos->directory_fd, name, 0600) < 0 ? -errno : 0;
}

int fifos_open_fifo(const struct fifos *fifos, const char *name, int access_mode)
{
    cleanup_fd int fd = openat(fifos->directory_fd, name, access_mode | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return S_ISFIFO(status.st_mode) ? TAKE_FD(fd) : -EINVAL;
}

/* Open at both ends, it never blocks the shell's open and never reads as ended. */
static int make_standing_fifo(const struct fifos *fifos, const char *name, int *fd, struct error *err)
{
    int r = fifos_make_fifo(fifos, name);
    if (r >= 0)
        r = fifos_open_fifo(fifos, name, O_RDWR);
    if (r < 0)
        return error_set(err, r, "cannot make a FIFO for the shell in %s", fifos->directory);
    fd_close(fd);
    *fd = r;
    return 0;
}

int fifos_move(struct fifos *fifos, struct error *err)
{
    fifos_remove(fifos);
    free(fifos->directory);
    fifos->directory = xasprintf("%s/.shell-XXXXXX", fifos->parent);
    if (mkdtemp(fifos->directory))
        fifos->directory_fd = open(fifos->directory, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fifos->directory_fd < 0)
        return error_set(err, -errno, "cannot make a directory for the shell in %s", fifos->parent);
    if (mkdirat(fifos->directory_fd, NAME_ASIDE, 0500) < 0)
        return error_set(err, -errno, "cannot make a directory for the shell in %s", fifos->directory);
    buffer_truncate(&fifos->report, 0);
    return make_standing_fifo(fifos, NAME_REPORT, &fifos->report_fd, err);
}

int fifos_open(struct fifos *fifos, const char *parent, struct error *err)
{
    *fifos = (struct fifos){.parent = parent, .directory_fd = -1, .script_fd = -1, .report_fd = -1};
    int r = fifos_move(fifos, err);
    if (r >= 0)
        r = make_standing_fifo(fifos, NAME_BASH_SCRIPT, &fifos->script_fd, err);
    if (r >= 0 && symlinkat(NAME_BASH_SCRIPT, fifos->directory_fd, NAME_SH_SCRIPT) < 0)
        r = error_set(err, -errno, "cannot make a link for the shell in %s", fifos->directory);
    return r;
}

void fifos_remove(struct fifos *fifos)
{
    static const char *const names[] = {NAME_BASH_SCRIPT, NAME_SH_SCRIPT, NAME_COMMAND, NAME_REPORT,
                                        NAME_STDIN,       NAME_STDOUT,    NAME_STDERR};
    if (fifos->directory_fd < 0)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        unlinkat(fifos->directory_fd, names[i], 0);
    unlinkat(fifos->directory_fd, NAME_ASIDE, AT_REMOVEDIR);
    fd_close(&fifos->directory_fd);
    rmdir(fifos->directory);
}

int fifos_store_command(const struct fifos *fifos, const struct buffer *text)
{
    unlinkat(fifos->directory_fd, NAME_COMMAND, 0);
    cleanup_fd int fd = openat(fifos->directory_fd, NAME_COMMAND, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : write_all(fd, text->data, text->size);
}

bool fifos_has_unsent(const struct fifos *fifos)
{
    return fifos->script_sent < fifos->script.size;
}

void fifos_flush(struct fifos *fifos)
{
    while (fifos_has_unsent(fifos)) {
        ssize_t n =
            write(fifos->script_fd, fifos->script.data + fifos->script_sent, fifos->script.size - fifos->script_sent);
        if (n <= 0)
            return;
        fifos->script_sent += (size_t)n;
    }
    buffer_free(&fifos->script);
    fifos->script_sent = 0;
}

bool fifos_is_exhausted(const struct fifos *fifos)
{
    int unread = 0;
    return !fifos_has_unsent(fifos) && ioctl(fifos->script_fd, FIONREAD, &unread) == 0 && unread == 0;
}

bool fifos_take_report(struct fifos *fifos, int *ret_number, char **ret_cwd)
{
    struct buffer *report = &fifos->report;
    if (report->size > LIMIT_REPORT_BYTES)
        buffer_truncate(report, 0);
    ssize_t n = read(fifos->report_fd, buffer_reserve(report, LIMIT_REPORT_BYTES), LIMIT_REPORT_BYTES);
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
