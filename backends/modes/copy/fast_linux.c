#include "backends/modes/copy/fast.h"

#include <errno.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "protocol/base/test_hook.h"

int fast_clone(int from_fd, int to_fd)
{
    if (test_hook("NO_FAST_COPY"))
        return -EOPNOTSUPP;
    /* File systems refuse in many ways. A real fault will come up again in the plain copy. */
    return ioctl(to_fd, FICLONE, from_fd) < 0 ? -EOPNOTSUPP : 0;
}

ssize_t fast_copy_range(int from_fd, int to_fd, off_t offset, size_t size)
{
    if (test_hook("NO_FAST_COPY"))
        return -EOPNOTSUPP;
    off_t to_offset = offset;
    ssize_t copied = TEMP_FAILURE_RETRY(copy_file_range(from_fd, &offset, to_fd, &to_offset, size, 0));
    return copied < 0 ? -EOPNOTSUPP : copied;
}

int fast_next_data(int fd, off_t offset, off_t *ret_start, off_t *ret_end)
{
    if (test_hook("NO_FAST_COPY"))
        return -EOPNOTSUPP;
    off_t start = lseek(fd, offset, SEEK_DATA);
    if (start < 0)
        return errno == ENXIO ? 0 : -EOPNOTSUPP;
    off_t end = lseek(fd, start, SEEK_HOLE);
    if (end <= start)
        return -EOPNOTSUPP;
    *ret_start = start;
    *ret_end = end;
    return 1;
}
