#include "backends/sys/tcp_listener.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <string.h>

#include "protocol/base/cleanup.h"

/* Asked for one socket with no peer, the kernel finds the listener that it would give a new connection to. */
bool tcp_has_listener(const struct sockaddr *address)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 query;
    } request = {
        {.nlmsg_len = sizeof(request), .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = (__u8)address->sa_family,
         .sdiag_protocol = IPPROTO_TCP,
         .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct inet_diag_sockid *id = &request.query.id;
    if (address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const void *)address;
        id->idiag_sport = v4->sin_port;
        memcpy(id->idiag_src, &v4->sin_addr, sizeof(v4->sin_addr));
    } else {
        const struct sockaddr_in6 *v6 = (const void *)address;
        id->idiag_sport = v6->sin6_port;
        memcpy(id->idiag_src, &v6->sin6_addr, sizeof(v6->sin6_addr));
    }

    cleanup_fd int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    struct nlmsghdr reply = {0};
    return fd >= 0 && send(fd, &request, sizeof(request), 0) > 0 && recv(fd, &reply, sizeof(reply), MSG_DONTWAIT) > 0 &&
           reply.nlmsg_type == SOCK_DIAG_BY_FAMILY;
}
