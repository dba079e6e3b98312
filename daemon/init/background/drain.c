#include "daemon/init/background/drain.h"

#include <sys/epoll.h>

#include "protocol/base/cleanup.h"
#include "protocol/limits.h"

#define STREAMS_PER_TURN 16

static int epoll_fd = -1;
static size_t stream_count;

void drain_adopt(int fd)
{
    if (epoll_fd < 0)
        epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (stream_count < LIMIT_DRAINED_STREAMS && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0)
        stream_count++;
    else
        close(fd);
}

int drain_fd(void)
{
    return epoll_fd;
}

void drain_discard(void)
{
    static char scratch[64 * KIB_BYTES];
    struct epoll_event events[STREAMS_PER_TURN];
    int count = epoll_wait(epoll_fd, events, STREAMS_PER_TURN, 0);
    for (int i = 0; i < count; i++) {
        int fd = events[i].data.fd;
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, scratch, sizeof(scratch)));
        /* A terminal's master gives EIO where a pipe would end. */
        if (size > 0 || (size < 0 && errno == EAGAIN))
            continue;
        (void)epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
        close(fd);
        stream_count--;
    }
}
