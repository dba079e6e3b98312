#include "protocol/wire/forward.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "protocol/wire/message.h"

#define REQUESTS_AT_ONCE 16 /* so that a flood of connections cannot keep init from its other work */

enum forward_message {
    FORWARD_WANT_IPV4 = 1, /* fds: where the reply goes */
    FORWARD_WANT_IPV6,
    FORWARD_SOCKET, /* fds: the socket; a failure closes the reply socket instead */
};

int forward_channel_new(int *ret_outside_fd, int *ret_inside_fd)
{
    int r = socket_pair_new(ret_outside_fd, ret_inside_fd);
    if (r == 0) {
        (void)fcntl(*ret_outside_fd, F_SETFL, O_NONBLOCK);
        (void)fcntl(*ret_inside_fd, F_SETFL, O_NONBLOCK);
    }
    return r;
}

int forward_serve(int inside_fd)
{
    for (int i = 0; i < REQUESTS_AT_ONCE; i++) {
        cleanup_message struct message request = {0};
        int r = message_receive(inside_fd, &request);
        if (r <= 0)
            return r == 0 || r == -ECONNRESET ? -EPIPE : 0;
        if (request.fds.count != 1)
            continue;
        int family = request.type == FORWARD_WANT_IPV6 ? AF_INET6 : AF_INET;
        cleanup_fd int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd >= 0)
            (void)message_send(request.fds.fds[0], FORWARD_SOCKET, NULL, &(struct fd_list){{fd}, 1});
    }
    return 0;
}

static int wait_until_ready(int fd, short events, int timeout_ms)
{
    struct pollfd watch = {.fd = fd, .events = events};
    int ready = poll(&watch, 1, timeout_ms);
    if (ready == 0)
        return -ETIMEDOUT;
    return ready < 0 ? -errno : 0;
}

int forward_socket(int outside_fd, int family, int timeout_ms)
{
    cleanup_fd int reply_fd = -1;
    cleanup_fd int their_fd = -1;
    int r = forward_channel_new(&reply_fd, &their_fd);
    if (r < 0)
        return r;
    enum forward_message type = family == AF_INET6 ? FORWARD_WANT_IPV6 : FORWARD_WANT_IPV4;
    while ((r = message_send(outside_fd, type, NULL, &(struct fd_list){{their_fd}, 1})) == -EAGAIN)
        if (wait_until_ready(outside_fd, POLLOUT, timeout_ms) < 0)
            return -ETIMEDOUT;
    fd_close(&their_fd);
    if (r == 0)
        r = wait_until_ready(reply_fd, POLLIN, timeout_ms);
    if (r < 0)
        return r;

    cleanup_message struct message reply = {0};
    r = message_receive(reply_fd, &reply);
    if (r <= 0 || reply.type != FORWARD_SOCKET || reply.fds.count != 1)
        return r < 0 ? r : -ECONNREFUSED;
    return TAKE_FD(reply.fds.fds[0]);
}
