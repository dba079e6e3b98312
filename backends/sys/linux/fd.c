#include "backends/sys/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

#include "protocol/base/io.h"

const int O_HANDLE = O_PATH;
const int O_KEEP_ATIME = O_NOATIME;
const short POLL_PEER_CLOSED = POLLRDHUP;

struct fd_path fd_path(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

int fds_close_on_exec_from(int first)
{
    return or_errno(close_range((unsigned)first, ~0U, CLOSE_RANGE_CLOEXEC));
}

int memory_file_new(const char *label, const void *data, size_t size)
{
    cleanup_fd int fd = memfd_create(label, MFD_CLOEXEC);
    return fd < 0 || write_all(fd, data, size) < 0 || lseek(fd, 0, SEEK_SET) < 0 ? -errno : TAKE_FD(fd);
}

int memory_file_new_capped(const char *label, off_t size)
{
    cleanup_fd int fd = memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return fd < 0 || ftruncate(fd, size) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) < 0 ? -errno : TAKE_FD(fd);
}

bool fd_is_memory_file(int fd)
{
    return fcntl(fd, F_GET_SEALS) >= 0;
}

bool pipe_enlarge(int fd, int bytes)
{
    return fcntl(fd, F_SETPIPE_SZ, bytes) > 0;
}

ssize_t pipe_move(int to_fd, int from_fd, size_t size)
{
    return or_errno(splice(from_fd, NULL, to_fd, NULL, size, 0));
}

int timer_fd_new(void)
{
    return or_errno(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
}

int timer_fd_start(int fd, long nanoseconds)
{
    return or_errno(timerfd_settime(fd, 0, &(struct itimerspec){.it_value.tv_nsec = nanoseconds}, NULL));
}
