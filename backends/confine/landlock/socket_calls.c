/* With no network namespace, the filter decides which sockets can be made at all. Where Landlock cannot judge a
 * connection, the broker makes it: to a Unix socket in the workspace, or to the proxy. */
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include "backends/confine/landlock/broker.h"
#include "backends/sys/fd.h"
#include "backends/sys/linux/kernel_file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_CONNECTING 256
#define SOCKET_TYPE_MASK 0xf

struct connection {
    struct held_call held;
    int socket_fd;
    int target_fd; /* keeps the checked socket file open, or -1 */
    socklen_t size;
    union {
        struct sockaddr any;
        struct sockaddr_in in;
        struct sockaddr_un un;
        struct sockaddr_storage storage;
    } address;
};

/* A new socket of the kind that the caller's is. */
static int socket_like(pid_t pid, int number, int flags)
{
    static const struct {
        const char *protocol;
        int family;
        int type;
    } kinds[] = {
        {"TCP", AF_INET, SOCK_STREAM},   {"TCPv6", AF_INET6, SOCK_STREAM},      {"UDP", AF_INET, SOCK_DGRAM},
        {"UDPv6", AF_INET6, SOCK_DGRAM}, {"UNIX-STREAM", AF_UNIX, SOCK_STREAM}, {"UNIX", AF_UNIX, SOCK_STREAM},
    };
    char protocol[32] = "";
    cleanup_free char *link = xasprintf("/proc/%d/fd/%d", pid, number);
    if (getxattr(link, "system.sockprotoname", protocol, sizeof(protocol) - 1) < 0)
        return -ENOTSOCK;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (string_equal(protocol, kinds[i].protocol))
            return or_errno(socket(kinds[i].family, kinds[i].type | flags, 0));
    return -EACCES;
}

/* Container engines forbid borrowing. A new socket then takes the place of the caller's, without its options. */
static int replace_socket(const struct held_call *held)
{
    pid_t pid = held->pid;
    int number = (int)held->data.args[0];
    cleanup_free char *info = xasprintf("fdinfo/%d", number);
    long flags = process_file_number(pid, info, "flags:");
    if (flags < 0)
        return -EBADF;
    cleanup_fd int fd = socket_like(pid, number, SOCK_CLOEXEC | (flags & O_NONBLOCK ? SOCK_NONBLOCK : 0));
    int r = fd < 0 ? fd : held_call_give_fd(held, fd, number, flags & O_CLOEXEC);
    return r < 0 ? r : TAKE_FD(fd);
}

/* Swaps the path for one that can only mean the file that was checked. */
static int check_unix_address(struct connection *connection)
{
    struct sockaddr_un *address = &connection->address.un;
    if (connection->size <= offsetof(struct sockaddr_un, sun_path) || connection->size > sizeof(*address))
        return -EINVAL;
    /* An abstract name does not tell whose it is. */
    if (!address->sun_path[0])
        return -EACCES;
    cleanup_free char *path = xmemdup(address->sun_path, sizeof(address->sun_path));
    connection->target_fd = broker_open_writable(&connection->held, AT_FDCWD, path, true);
    if (connection->target_fd < 0)
        return connection->target_fd;
    snprintf(address->sun_path, sizeof(address->sun_path), "%s", fd_path(connection->target_fd).text);
    connection->size = sizeof(*address);
    return 0;
}

static int check_address(struct connection *connection)
{
    const struct broker *broker = broker_of(&connection->held);
    const struct sockaddr_in *in = &connection->address.in;
    if (connection->address.any.sa_family == AF_UNIX)
        return check_unix_address(connection);
    bool is_proxy = broker->proxy.port != 0 && in->sin_family == AF_INET &&
                    in->sin_addr.s_addr == htonl(INADDR_LOOPBACK) && in->sin_port == htons(broker->proxy.port);
    return is_proxy || connection->held.sandbox->plan.network == NETWORK_HOST ? 0 : -EACCES;
}

static int connection_prepare(struct connection *connection)
{
    const struct held_call *held = &connection->held;
    connection->size = (socklen_t)held->data.args[2];
    if (connection->size > sizeof(connection->address))
        return -EINVAL;
    int r = held_call_read(held, held->data.args[1], &connection->address, connection->size);
    if (r >= 0)
        r = check_address(connection);
    if (r < 0)
        return r;
    connection->socket_fd = held_call_borrow_fd(held, (int)held->data.args[0]);
    if (connection->socket_fd == -EPERM || connection->socket_fd == -ENOSYS)
        connection->socket_fd = replace_socket(held);
    if (connection->socket_fd >= 0 && broker_of(held)->proxy.port != 0 && connection->address.any.sa_family == AF_INET)
        (void)proxy_door_sign(&broker_of(held)->proxy, connection->socket_fd);
    return MIN(connection->socket_fd, 0);
}

static void connection_free(struct connection *connection)
{
    atomic_fetch_sub(&broker_of(&connection->held)->connecting, 1);
    fd_close(&connection->socket_fd);
    fd_close(&connection->target_fd);
    free(connection);
}

static void *connection_make(void *argument)
{
    struct connection *connection = argument;
    long result = connect(connection->socket_fd, &connection->address.any, connection->size) < 0 ? -errno : 0;
    /* The caller may close its socket at once, and expects that to end the connection. */
    struct held_call held = connection->held;
    connection_free(connection);
    held_call_reply(&held, result);
    return NULL;
}

/* A connection may wait for a server that is itself waiting for the broker, so each has a thread. */
static long answer_connect(const struct held_call *held)
{
    struct connection *connection = xcalloc(1, sizeof(*connection));
    connection->held = *held;
    connection->socket_fd = connection->target_fd = -1;
    int r =
        atomic_fetch_add(&broker_of(held)->connecting, 1) < LIMIT_CONNECTING ? connection_prepare(connection) : -EAGAIN;
    pthread_t thread;
    if (r >= 0 && pthread_create(&thread, NULL, connection_make, connection) == 0) {
        pthread_detach(thread);
        return REPLY_LATER;
    }
    connection_free(connection);
    return r < 0 ? r : -EAGAIN;
}

/* listen() binds a TCP socket by itself, past Landlock. */
static long answer_listen(const struct held_call *held)
{
    cleanup_fd int fd = held_call_borrow_fd(held, (int)held->data.args[0]);
    int family = 0;
    socklen_t size = sizeof(family);
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size) < 0 || family != AF_UNIX)
        return -EACCES;
    return listen(fd, (int)held->data.args[1]) < 0 ? -errno : 0;
}

bool socket_calls_answer(const struct held_call *held, long *ret)
{
    if (held->data.nr == SCMP_SYS(connect))
        *ret = answer_connect(held);
    else if (held->data.nr == SCMP_SYS(listen))
        *ret = answer_listen(held);
    else
        return false;
    return true;
}

static void limit_families(struct filter *filter, enum network_mode network)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    filter_rule(filter, refuse, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
    for (int family = 0; family < AF_NETLINK; family++)
        if (family != AF_UNIX && !(family == AF_INET && network != NETWORK_NONE) &&
            !(family == AF_INET6 && network == NETWORK_HOST))
            filter_rule(filter, refuse, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, family));
    filter_rule(filter, refuse, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_NETLINK),
                SCMP_A2(SCMP_CMP_NE, NETLINK_ROUTE));
}

static void limit_to_proxy(struct filter *filter)
{
    const uint32_t refuse = SCMP_ACT_ERRNO(EACCES);
    for (int type = SOCK_DGRAM; type <= SOCK_PACKET; type++)
        filter_rule(filter, refuse, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET),
                    ARG_HAS(1, SOCKET_TYPE_MASK, type));
    filter_rule(filter, refuse, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_EQ, AF_INET), SCMP_A2(SCMP_CMP_GT, IPPROTO_TCP));
    /* With this flag, sending connects. */
    filter_rule(filter, refuse, SCMP_SYS(sendto), ARG_HAS(3, MSG_FASTOPEN, MSG_FASTOPEN));
    filter_rule(filter, refuse, SCMP_SYS(sendmsg), ARG_HAS(2, MSG_FASTOPEN, MSG_FASTOPEN));
    filter_rule(filter, refuse, SCMP_SYS(sendmmsg), ARG_HAS(3, MSG_FASTOPEN, MSG_FASTOPEN));
    filter_rule(filter, SCMP_ACT_NOTIFY, SCMP_SYS(listen));
}

/* A datagram socket can send to any address without connecting. SOCK_RAW is another name for one. */
static void refuse_unix_datagrams(struct filter *filter)
{
    static const int calls[] = {SCMP_SYS(socket), SCMP_SYS(socketpair)};
    static const int types[] = {SOCK_DGRAM, SOCK_RAW};
    for (size_t call = 0; call < ARRAY_SIZE(calls); call++)
        for (size_t type = 0; type < ARRAY_SIZE(types); type++)
            filter_rule(filter, SCMP_ACT_ERRNO(EACCES), calls[call], SCMP_A0(SCMP_CMP_EQ, AF_UNIX),
                        ARG_HAS(1, SOCKET_TYPE_MASK, types[type]));
}

void socket_calls_add_rules(struct filter *filter, enum network_mode network, int abi)
{
    bool proxied = network == NETWORK_ALLOWLIST;
    bool judges_unix = abi >= LANDLOCK_ABI_UNIX_SOCKETS;
    limit_families(filter, network);
    filter_rule(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socketpair), SCMP_A0(SCMP_CMP_GT, AF_UNIX));
    if (proxied)
        limit_to_proxy(filter);
    if (!judges_unix)
        refuse_unix_datagrams(filter);
    if (proxied || !judges_unix)
        filter_rule(filter, SCMP_ACT_NOTIFY, SCMP_SYS(connect));
}
