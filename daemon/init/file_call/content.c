/* Reads and writes one chunk of a regular file. Runs as the caller, inside the sandbox, so links are followed as a
 * command would follow them. */
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "backends/sys/fd.h"
#include "daemon/init/file_call/operations.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

static int require_regular(const struct stat *status, const char *path, struct error *err)
{
    if (S_ISDIR(status->st_mode))
        return error_raise(err, ERROR_IS_DIRECTORY, "%s is a directory", path);
    if (!S_ISREG(status->st_mode)) {
        error_raise(err, ERROR_INVALID_PATH, "%s is not a regular file", path);
        return error_hint(err, "run a command to use a FIFO, a socket or a device");
    }
    return 0;
}

/* This process is a copy of init that never executed anything: its entries in /proc show sandboxd's own memory and
 * environment, which no command can read. */
static bool is_own_process_entry(int fd)
{
    struct statfs file_system;
    if (fstatfs(fd, &file_system) == 0 && file_system.f_type != PROC_SUPER_MAGIC)
        return false;

    char own[PATH_MAX];
    char path[PATH_MAX];
    return !realpath("/proc/self", own) || !realpath(fd_path(fd).text, path) || path_is_within(path, own);
}

static int open_regular(const char *path, int flags, struct error *err)
{
    /* Merely opening a FIFO or a device has effects, so look first. The look after the open settles a race. */
    struct stat status;
    int r = stat(path, &status) == 0 ? require_regular(&status, path, err) : 0;
    if (r < 0)
        return r;

    cleanup_fd int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(err, -errno, "cannot %s %s", flags == O_RDONLY ? "read" : "write", path);
    r = require_regular(&status, path, err);
    if (r < 0)
        return r;
    if (is_own_process_entry(fd))
        return error_set(err, -EACCES, "cannot open %s", path);
    return TAKE_FD(fd);
}

int file_read(const struct file_request *request, struct buffer *out, struct error *err)
{
    cleanup_fd int fd = open_regular(request->path, O_RDONLY, err);
    if (fd < 0)
        return fd;

    /* One byte more than was asked for finds the end also where sizes say nothing, as in /proc. */
    size_t wanted = (size_t)request->count + 1;
    cleanup_free char *content = xmalloc(wanted);
    size_t size = 0;
    while (size < wanted) {
        ssize_t n = pread(fd, content + size, wanted - size, request->offset + (off_t)size);
        if (n < 0)
            return error_set(err, -errno, "cannot read %s", request->path);
        if (n == 0)
            break;
        size += (size_t)n;
    }

    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_set(err, -errno, "cannot read %s", request->path);
    record_put_int(out, MAX(status.st_size, size > 0 ? request->offset + (int64_t)size : 0));
    record_put_int(out, size < wanted);
    record_put_bytes(out, content, MIN(size, wanted - 1));
    return 0;
}

static int open_for_writing(const char *path, int flags, struct error *err)
{
    size_t length = strlen(path);
    if (length > 0 && path[length - 1] == '/')
        return error_raise(err, ERROR_IS_DIRECTORY, "%s names a directory", path);

    int fd = open_regular(path, flags, err);
    if (fd != -ENOENT || length == 0)
        return fd;
    int r = make_directories(path, path_parent_length(path), 0777, err);
    return r < 0 ? r : open_regular(path, flags, err);
}

/* Writes in place, like a redirection: the file keeps its mode and its other names, and a link keeps pointing to it. */
int file_write(const struct file_request *request, struct buffer *out, struct error *err)
{
    cleanup_fd int fd = open_for_writing(request->path, O_WRONLY | O_CREAT | (request->offset < 0 ? O_TRUNC : 0), err);
    if (fd < 0)
        return fd;
    if (request->mode >= 0 && fchmod(fd, (mode_t)request->mode) < 0)
        return error_set(err, -errno, "cannot set the mode of %s", request->path);
    if (request->offset > 0 && lseek(fd, request->offset, SEEK_SET) < 0)
        return error_set(err, errno == EINVAL ? -EFBIG : -errno, "cannot write %s at that offset", request->path);
    int r = write_all(fd, request->content, (size_t)request->count);
    if (r < 0)
        return error_set(err, r, "cannot write %s", request->path);

    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_set(err, -errno, "cannot write %s", request->path);
    record_put_int(out, status.st_size);
    return 0;
}
