#include "backends/confine/landlock/broker.h"

#include <sys/stat.h>

#include "backends/confine/path_calls.h"
#include "backends/sys/fd.h"

int broker_open_writable(const struct held_call *held, int dir_fd, const char *path, bool follow)
{
    cleanup_fd int fd = held_call_open(held, dir_fd, path, follow);
    if (fd < 0)
        return fd;
    struct stat status;
    char where[PATH_MAX];
    ssize_t size = readlink(fd_path(fd).text, where, sizeof(where) - 1);
    if (size < 0 || fstat(fd, &status) < 0)
        return -errno;
    where[size] = '\0';
    /* Landlock keeps files from being linked or moved in from outside, so the name tells whose a file is. */
    bool nameless = where[0] != '/' || (S_ISREG(status.st_mode) && status.st_nlink == 0);
    return nameless || grants_allow_write(held->sandbox, &broker_of(held)->own, where) ? TAKE_FD(fd) : -EACCES;
}

static int compile(const struct plan *plan, int abi, enum filter_part part, struct buffer *out)
{
    struct filter filter = filter_begin(SCMP_ACT_ALLOW);
    filter.part = part;
    metadata_calls_add_rules(&filter, plan, abi);
    process_calls_add_rules(&filter, abi);
    shm_calls_add_rules(&filter);
    socket_calls_add_rules(&filter, plan->network, abi);
    path_calls_add_rules(&filter, plan->is_traced);
    return filter_finish(&filter, out);
}

int broker_install_filter(const struct plan *plan, int abi, struct error *err)
{
    cleanup_buffer struct buffer refusals = {0};
    cleanup_buffer struct buffer program = {0};
    int r = compile(plan, abi, FILTER_REFUSALS, &refusals);
    if (r == 0)
        r = compile(plan, abi, FILTER_HOLDS, &program);
    if (r == 0)
        r = seccomp_filter_load(&refusals);
    if (r < 0)
        return error_set(err, r, "cannot set up the filter that completes Landlock");

    int listener = seccomp_filter_listen(&program);
    if (listener == -EBUSY)
        return error_raise(err, ERROR_UNAVAILABLE,
                           "backend landlock needs seccomp notifications, and a sandbox around the daemon has them");
    return listener < 0 ? error_set(err, listener, "cannot install the filter that completes Landlock") : listener;
}
