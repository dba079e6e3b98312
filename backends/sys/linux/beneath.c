#include "backends/sys/beneath.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "protocol/base/alloc.h"

#define RACE_RETRIES 32

static int open_short(int root_fd, const char *path, int flags, mode_t mode)
{
    /* Unlike open(2), openat2 rejects flags and modes that do not apply. */
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY)),
        .mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? mode & 07777 : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    for (int attempt = 0;; attempt++) {
        long fd = syscall(SYS_openat2, root_fd, path[0] ? path : ".", &how, sizeof(how));
        if (fd >= 0)
            return (int)fd;
        if ((errno != EAGAIN && errno != EINTR) || attempt == RACE_RETRIES)
            return -errno;
    }
}

int open_beneath(int root_fd, const char *path, int flags, mode_t mode)
{
    cleanup_fd int step = -1;
    while (strnlen(path, PATH_MAX) == PATH_MAX) {
        const char *slash = memrchr(path, '/', PATH_MAX - 1);
        if (!slash || slash == path)
            return -ENAMETOOLONG;
        cleanup_free char *head = xmemdup(path, (size_t)(slash - path));
        int next = open_short(root_fd, head, O_PATH | O_DIRECTORY, 0);
        if (next < 0)
            return next;
        fd_close(&step);
        root_fd = step = next;
        path = slash + 1;
    }
    return open_short(root_fd, path, flags, mode);
}

int open_parent_beneath(int root_fd, const char *path, const char **ret_name)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (path[0] == '/' || strcmp(name, "..") == 0)
        return -EXDEV;
    cleanup_free char *parent = xmemdup(path, slash ? (size_t)(slash - path) : 0);
    int fd = open_beneath(root_fd, parent, O_PATH | O_DIRECTORY, 0);
    if (fd >= 0)
        *ret_name = name;
    return fd;
}

int root_open(const char *path)
{
    cleanup_fd int root = open("/", O_HANDLE | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? -errno : open_beneath(root, path + (path[0] == '/'), O_RDONLY | O_DIRECTORY, 0);
}

int open_regular_beneath(int root_fd, const char *path)
{
    cleanup_fd int fd = open_beneath(root_fd, path, O_RDONLY, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;
    return S_ISREG(status.st_mode) ? TAKE_FD(fd) : -EINVAL;
}
