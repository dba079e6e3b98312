#include "daemon/init/connect_calls.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <seccomp.h>
#include <stdatomic.h>
#include <string.h>

#include "backends/sys/tcp_listener.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/thread.h"
#include "protocol/policy/proxy_env.h"
#include "protocol/wire/door.h"

#define LIMIT_KNOCKS 256 /* at once, each on a thread; further ones take turns */
#define THREAD_STACK_BYTES (128L * 1024)
#define VERDICT_TIMEOUT_MS 30000
/* How long the command is kept waiting to learn that the host cannot be reached. After that it gets a connection, which
 * a failure then resets. It cannot take a signal meanwhile, and one that asked not to wait has other work. */
#define PATIENCE_MS 2000
#define NONBLOCKING_PATIENCE_MS 20

union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct knock {
    struct held_call held;
    int socket_fd; /* the command's own */
    union ip_address target;
};

static atomic_int knocks;

static uint16_t port_of(const union ip_address *address)
{
    return ntohs(address->v4.sin_port);
}

/* Gives an IPv4 address its one form, and "any address" the meaning that it has for connect(). */
static bool read_target(const struct held_call *held, union ip_address *ret)
{
    union ip_address target = {0};
    size_t size = MIN((socklen_t)held->data.args[2], sizeof(target));
    if (size < sizeof(target.v4) || held_call_read(held, held->data.args[1], &target, size) < 0)
        return false;
    if (target.any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&target.v6.sin6_addr))
        target = (union ip_address){.v4 = {AF_INET, target.v6.sin6_port, {target.v6.sin6_addr.s6_addr32[3]}}};
    if (target.any.sa_family == AF_INET && target.v4.sin_addr.s_addr == INADDR_ANY)
        target.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (target.any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&target.v6.sin6_addr))
        target.v6.sin6_addr = in6addr_loopback;
    *ret = target;
    return (target.any.sa_family == AF_INET || target.any.sa_family == AF_INET6) && port_of(&target) != 0;
}

static bool is_loopback(const union ip_address *address)
{
    return address->any.sa_family == AF_INET ? ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                                             : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

static int socket_option(int fd, int level, int name)
{
    int value = -1;
    (void)getsockopt(fd, level, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

/* The loopback's address as this socket can reach it: that of IPv4, unless it is for IPv6 alone. */
static union ip_address loopback_for(int fd, uint16_t port)
{
    if (socket_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_INET)
        return (union ip_address){.v4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}};
    union ip_address address = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    bool is_v6_only = socket_option(fd, IPPROTO_IPV6, IPV6_V6ONLY) > 0;
    (void)inet_pton(AF_INET6, is_v6_only ? "::1" : "::ffff:127.0.0.1", &address.v6.sin6_addr);
    return address;
}

static long lead_to_resolver(const struct knock *knock)
{
    uint16_t port = resolver_port(knock->held.sandbox->plan.backend);
    /* Some resolvers take an answer only from the address that they asked. */
    if (port == DNS_PORT && knock->target.any.sa_family == AF_INET &&
        connect(knock->socket_fd, &knock->target.any, sizeof(knock->target)) == 0)
        return 0;
    union ip_address address = loopback_for(knock->socket_fd, port);
    return or_errno(connect(knock->socket_fd, &address.any, sizeof(address)));
}

/* 0 for an answer of the `expected` type, -ETIMEDOUT for none, else what connect() is to give. */
static int await_answer(int reply_fd, enum door_message expected, int timeout_ms)
{
    cleanup_message struct message answer = {0};
    if (poll(&(struct pollfd){reply_fd, POLLIN}, 1, timeout_ms) <= 0)
        return -ETIMEDOUT;
    if (message_receive(reply_fd, &answer) <= 0)
        return -ENETUNREACH;
    struct record record = message_record(&answer);
    return answer.type == expected ? 0 : -(int)record_get_range(&record, 1, EHWPOISON);
}

/* Returns the reply socket. */
static int send_knock(const struct knock *knock)
{
    const union ip_address *target = &knock->target;
    bool is_v4 = target->any.sa_family == AF_INET;
    char host[INET6_ADDRSTRLEN];
    inet_ntop(target->any.sa_family, is_v4 ? (const void *)&target->v4.sin_addr : &target->v6.sin6_addr, host,
              sizeof(host));
    cleanup_free char *text = xasprintf(is_v4 ? "%s:%u" : "[%s]:%u", host, port_of(target));
    cleanup_buffer struct buffer payload = {0};
    record_put_string(&payload, text);

    cleanup_fd int reply_fd = -1;
    cleanup_fd int their_fd = -1;
    int r = socket_pair_new(&reply_fd, &their_fd);
    if (r == 0)
        r = message_send(knock->held.sandbox->door_fd, DOOR_KNOCK, &payload, &(struct fd_list){{their_fd}, 1});
    return r < 0 ? r : TAKE_FD(reply_fd);
}

/* The workspace's other runs share the loopback, and must not get this connection by being quicker. */
static int accept_peer(int listener, int peer_fd)
{
    union ip_address wanted = {0};
    socklen_t wanted_size = sizeof(wanted);
    if (getsockname(peer_fd, &wanted.any, &wanted_size) < 0)
        return -1;
    for (int64_t deadline = monotonic_ms() + PATIENCE_MS, left = PATIENCE_MS; left > 0;
         left = deadline - monotonic_ms()) {
        union ip_address peer = {0};
        (void)poll(&(struct pollfd){listener, POLLIN}, 1, (int)left);
        cleanup_fd int fd = accept4(listener, &peer.any, &(socklen_t){sizeof(peer)}, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0 && memcmp(&peer, &wanted, wanted_size) == 0)
            return TAKE_FD(fd);
    }
    return -1;
}

/* Connects the command's socket to a new one, and hands that to the worker. Returns what connect() did. */
static long enter(const struct knock *knock, int reply_fd)
{
    union ip_address address = loopback_for(knock->socket_fd, 0);
    socklen_t size = sizeof(address);
    cleanup_fd int listener = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, &address.any, size) < 0 || listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, &address.any, &size) < 0)
        return -errno;
    long result = or_errno(connect(knock->socket_fd, &address.any, size));
    if (result < 0 && result != -EINPROGRESS)
        return result;
    cleanup_fd int fd = accept_peer(listener, knock->socket_fd);
    return fd < 0 || message_send(reply_fd, DOOR_ENTER, NULL, &(struct fd_list){{fd}, 1}) < 0 ? -ECONNRESET : result;
}

static long go_through_door(const struct knock *knock)
{
    bool is_local = is_loopback(&knock->target);
    bool has_hosts = knock->held.sandbox->plan.network == NETWORK_ALLOWLIST;
    cleanup_fd int reply_fd = send_knock(knock);
    if (reply_fd >= 0 && has_hosts && is_local && port_of(&knock->target) == PROXY_PORT)
        return enter(knock, reply_fd);

    /* A worker with too many connections answers only when one has ended, which may be up to this very command. */
    int r = reply_fd < 0 ? -ENETUNREACH
                         : await_answer(reply_fd, DOOR_ALLOWED, has_hosts ? PATIENCE_MS : VERDICT_TIMEOUT_MS);
    if (r == 0) {
        bool can_wait = is_local || !(fcntl(knock->socket_fd, F_GETFL) & O_NONBLOCK);
        r = await_answer(reply_fd, DOOR_CONNECTED, can_wait ? PATIENCE_MS : NONBLOCKING_PATIENCE_MS);
        r = r == -ETIMEDOUT ? 0 : r;
    }
    if (r == 0 || (r == -ETIMEDOUT && has_hosts))
        return enter(knock, reply_fd);
    /* The kernel refuses in its own way, or finds a server that has started meanwhile. */
    return is_local ? REPLY_CONTINUE : r;
}

static void *answer_knock(void *argument)
{
    cleanup_free struct knock *knock = argument;
    long result = go_through_door(knock);
    /* The command may close its socket at once, and expects that to end the connection. */
    fd_close(&knock->socket_fd);
    held_call_reply(&knock->held, result);
    atomic_fetch_sub(&knocks, 1);
    return NULL;
}

static void start_knock(const struct knock *knock)
{
    struct knock *copy = xmalloc(sizeof(*copy));
    *copy = *knock;
    if (atomic_fetch_add(&knocks, 1) >= LIMIT_KNOCKS ||
        thread_start_detached(answer_knock, copy, THREAD_STACK_BYTES) < 0)
        answer_knock(copy);
}

/* A program may call connect() again to learn how the first call has ended. */
static bool is_fresh(int fd)
{
    union ip_address peer;
    return getpeername(fd, &peer.any, &(socklen_t){sizeof(peer)}) < 0 &&
           socket_option(fd, SOL_SOCKET, SO_ACCEPTCONN) == 0;
}

/* A program that finds it on only one of localhost's two addresses goes on to try the other. */
static bool is_own_server(const union ip_address *target)
{
    if (!is_loopback(target))
        return false;
    union ip_address other = {.v4 = {AF_INET, target->v4.sin_port, {htonl(INADDR_LOOPBACK)}}};
    if (target->any.sa_family == AF_INET)
        other = (union ip_address){.v6 = {AF_INET6, target->v4.sin_port, .sin6_addr = in6addr_loopback}};
    return tcp_has_listener(&target->any) || tcp_has_listener(&other.any);
}

static long answer(const struct held_call *held)
{
    struct knock knock = {.held = *held};
    if (held->sandbox->door_fd < 0 || !read_target(held, &knock.target) || held_call_is_nested(held, "net"))
        return REPLY_CONTINUE;
    /* Each sandbox reaches the proxy through its own door, so that it gets its own list of hosts. */
    uint16_t port = port_of(&knock.target);
    if (port != PROXY_PORT && port != DNS_PORT && is_own_server(&knock.target))
        return REPLY_CONTINUE;

    cleanup_fd int fd = knock.socket_fd = held_call_borrow_fd(held, (int)held->data.args[0]);
    int protocol = fd < 0 ? -1 : socket_option(fd, SOL_SOCKET, SO_PROTOCOL);
    if (protocol == IPPROTO_UDP && port == DNS_PORT)
        return lead_to_resolver(&knock);
    if ((protocol != IPPROTO_TCP && protocol != IPPROTO_MPTCP) || !is_fresh(fd))
        return REPLY_CONTINUE;
    knock.socket_fd = TAKE_FD(fd);
    start_knock(&knock);
    return REPLY_LATER;
}

bool connect_calls_answer(const struct held_call *held, long *ret)
{
    if (held->data.nr != SCMP_SYS(connect))
        return false;
    *ret = answer(held);
    return true;
}
