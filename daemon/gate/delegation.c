#include "daemon/gate/delegation.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "backends/sys/linux/kernel_file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define LEAF "daemon"
#define FILE_BYTES 65536

/* With cgroup v2 alone, /proc/self/cgroup is one line. */
static char *own_cgroup(void)
{
    cleanup_buffer struct buffer text = {0};
    struct statfs root;
    if (statfs(CGROUP_ROOT, &root) < 0 || root.f_type != CGROUP2_SUPER_MAGIC ||
        read_file_at(AT_FDCWD, "/proc/self/cgroup", FILE_BYTES, &text) < 0)
        return NULL;
    const char *line =
        string_starts_with(buffer_string(&text), "0::/") ? text.data : strstr(buffer_string(&text), "\n0::/");
    if (!line)
        return NULL;
    const char *path = strchr(line, '/');
    return xasprintf(CGROUP_ROOT "%.*s", (int)strcspn(path, "\n"), path);
}

static bool is_marked_as_delegated(int fd)
{
    char value = 0;
    return (fgetxattr(fd, "user.delegate", &value, 1) == 1 || fgetxattr(fd, "trusted.delegate", &value, 1) == 1) &&
           value == '1';
}

static bool holds_us_alone(int fd)
{
    cleanup_buffer struct buffer members = {0};
    cleanup_free char *us = xasprintf("%d\n", getpid());
    return read_file_at(fd, "cgroup.procs", FILE_BYTES, &members) == 0 && string_equal(buffer_string(&members), us);
}

static int move_into_leaf(int fd)
{
    if (mkdirat(fd, LEAF, 0755) < 0 && errno != EEXIST)
        return -errno;
    return kernel_file_write(fd, LEAF "/cgroup.procs", "0");
}

char *delegation_claim(void)
{
    cleanup_free char *path = own_cgroup();
    cleanup_fd int fd = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0 || !is_marked_as_delegated(fd) || !holds_us_alone(fd))
        return NULL;
    int r = move_into_leaf(fd);
    if (r < 0) {
        log_warning("cannot use the delegated cgroup %s, so limits fall back to rlimits: %s", path, strerror(-r));
        return NULL;
    }
    /* One at a time, since a write that names a missing controller enables none. */
    (void)kernel_file_write(fd, "cgroup.subtree_control", "+memory");
    (void)kernel_file_write(fd, "cgroup.subtree_control", "+pids");
    return TAKE_PTR(path);
}
