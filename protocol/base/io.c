#include "protocol/base/io.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "protocol/base/alloc.h"

int write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    return 0;
}

int read_all(int fd, size_t limit, struct buffer *out)
{
    for (size_t total = 0; total <= limit;) {
        size_t chunk = MIN(MAX(total, 4096), 1U << 20);
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, chunk), chunk));
        if (got <= 0)
            return got < 0 ? -errno : 0;
        buffer_commit(out, (size_t)got);
        total += (size_t)got;
    }
    return -EFBIG;
}

int read_file_at(int dir_fd, const char *path, size_t limit, struct buffer *out)
{
    cleanup_fd int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : read_all(fd, limit, out);
}

int sync_path(const char *path)
{
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int make_directories(const char *path, size_t length, mode_t mode, struct error *err)
{
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        cleanup_free char *step = xmemdup(path, end);
        if (access(step, F_OK) < 0 && mkdir(step, mode) < 0 && errno != EEXIST)
            return error_set(err, -errno, "cannot make the directory %s", step);
    }
    return 0;
}

int64_t clock_ns(clockid_t clock)
{
    struct timespec now = {0};
    (void)clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}
