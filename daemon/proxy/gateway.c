#include "daemon/proxy/gateway.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "backends/sys/fd.h"
#include "backends/sys/socket.h"
#include "daemon/proxy/dial.h"
#include "daemon/proxy/relay.h"
#include "protocol/base/alloc.h"
#include "protocol/policy/proxy_env.h"
#include "protocol/wire/forward.h"

/* The proxy's, and two for each port; during a change, for the old ports and the new ones. */
#define MAX_LISTENERS (1 + 4 * LIMIT_POLICY_PORTS)
#define INSIDE_TIMEOUT_MS 3000
#define BACKOFF_MS 20 /* while there is no room for another connection */
#define THREAD_STACK_BYTES (512L * 1024)

struct listener {
    int fd;
    uint16_t published_port; /* 0 for the proxy */
};

struct gateway {
    atomic_int references; /* the opener has one, and each connection */
    struct proxy proxy;
    int stopper_fd; /* the other end of proxy.stop_fd */
    struct listener listeners[MAX_LISTENERS];
    size_t listener_count;
};

struct connection {
    struct gateway *gateway;
    int fd;
    uint16_t published_port;
};

static void gateway_release(struct gateway *gateway)
{
    if (atomic_fetch_sub(&gateway->references, 1) > 1)
        return;
    strv_free(&gateway->proxy.access.allow);
    strv_free(&gateway->proxy.upstream);
    fd_close(&gateway->proxy.dial_fd);
    fd_close(&gateway->proxy.stop_fd);
    free(gateway);
}

/* Takes `new_fd`, a socket that is not bound yet. */
static int listen_at(struct gateway *gateway, int new_fd, const char *host, uint16_t port, bool is_proxy)
{
    cleanup_fd int fd = new_fd;
    union address address;
    (void)address_parse(host, port, &address);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, address_size(&address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    gateway->listeners[gateway->listener_count++] = (struct listener){TAKE_FD(fd), is_proxy ? 0 : port};
    return 0;
}

static int publish_port(struct gateway *gateway, uint16_t port, struct error *err)
{
    const int type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
    int r = listen_at(gateway, socket(AF_INET, type, 0), "127.0.0.1", port, false);
    /* A host need not have IPv6, but another server there would get the requests for "localhost". */
    if (r == 0 && listen_at(gateway, socket(AF_INET6, type, 0), "::1", port, false) == -EADDRINUSE)
        r = -EADDRINUSE;
    if (r == 0)
        return 0;
    r = r == -EADDRINUSE ? error_raise(err, ERROR_BUSY, "cannot publish port %u: it is in use on the host", port)
                         : error_set(err, r, "cannot publish port %u", port);
    error_hint(err, "choose another port for network.publish, or stop what listens on this one");
    return r;
}

/* For a session that began without a proxy. */
static int open_proxy_inside(struct gateway *gateway, struct error *err)
{
    int fd = forward_socket(gateway->proxy.dial_fd, AF_INET, INSIDE_TIMEOUT_MS);
    if (fd < 0)
        return error_set(err, fd, "cannot reach the sandbox's loopback to open the proxy");
    int r = listen_at(gateway, fd, "127.0.0.1", PROXY_PORT, true);
    if (r < 0)
        return error_set(err, r, "cannot listen for the proxy on port %d of the sandbox", PROXY_PORT);
    gateway->proxy.own_port = PROXY_PORT;
    return 0;
}

static bool is_published(const struct gateway *gateway, uint16_t port)
{
    for (size_t i = 0; i < gateway->listener_count; i++)
        if (gateway->listeners[i].published_port == port)
            return true;
    return false;
}

static int add_listeners(struct gateway *gateway, const struct policy *policy, struct error *err)
{
    if (gateway->proxy.dial_fd < 0)
        return 0;
    for (size_t i = 0; i < policy->publish_count; i++) {
        int r = is_published(gateway, policy->publish[i]) ? 0 : publish_port(gateway, policy->publish[i], err);
        if (r < 0)
            return r;
    }
    return policy->network == NETWORK_ALLOWLIST && gateway->proxy.own_port == 0 ? open_proxy_inside(gateway, err) : 0;
}

/* The proxy's own stays, and refuses what the policy does not allow. */
static void drop_listeners(struct gateway *gateway, const struct policy *policy)
{
    size_t kept = 0;
    for (size_t i = 0; i < gateway->listener_count; i++) {
        struct listener *listener = &gateway->listeners[i];
        bool is_wanted = listener->published_port == 0;
        for (size_t j = 0; j < policy->publish_count; j++)
            is_wanted |= policy->publish[j] == listener->published_port;
        if (is_wanted)
            gateway->listeners[kept++] = *listener;
        else
            fd_close(&listener->fd);
    }
    gateway->listener_count = kept;
}

int gateway_change(struct gateway *gateway, const struct policy *policy, struct error *err)
{
    size_t earlier_count = gateway->listener_count;
    int r = add_listeners(gateway, policy, err);
    if (r < 0) {
        while (gateway->listener_count > earlier_count)
            fd_close(&gateway->listeners[--gateway->listener_count].fd);
        return r;
    }
    drop_listeners(gateway, policy);
    access_change(&gateway->proxy.access, policy);
    return 0;
}

static int adopt_proxy(struct gateway *gateway, int fd)
{
    gateway->listeners[gateway->listener_count++] = (struct listener){.fd = fd};
    union address own = {0};
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || getsockname(fd, &own.any, &(socklen_t){sizeof(own)}) < 0)
        return -errno;
    gateway->proxy.own_port = address_to_endpoint(&own).port;
    return 0;
}

int gateway_open(const struct gateway_options *options, struct gateway **ret, struct error *err)
{
    struct gateway *gateway = xmalloc(sizeof(*gateway));
    *gateway = (struct gateway){.references = 1, .stopper_fd = -1};
    gateway->proxy = (struct proxy){
        .access.lock = PTHREAD_MUTEX_INITIALIZER,
        .dial_fd = options->dial_fd,
        .stop_fd = -1,
        .report_lock = PTHREAD_MUTEX_INITIALIZER,
        .report = options->report,
        .context = options->context,
    };
    strv_extend(&gateway->proxy.upstream, options->upstream);

    int r = options->proxy_fd < 0 ? 0 : adopt_proxy(gateway, options->proxy_fd);
    if (r == 0)
        r = socket_pair_new(&gateway->proxy.stop_fd, &gateway->stopper_fd);
    if (r < 0)
        r = error_set(err, r, "cannot set up the sandbox's network");
    else
        r = gateway_change(gateway, options->policy, err);
    if (r < 0) {
        gateway_close(gateway);
        return r;
    }
    *ret = gateway;
    return 0;
}

static void forward_inside(struct proxy *proxy, int client_fd, uint16_t port)
{
    struct relay relay = {.client_fd = client_fd, .server_fd = -1, .stop_fd = proxy->stop_fd};
    /* The proxy is the sandbox's, and the caller's credentials are behind it: it is not for the host's other users. */
    if (port != proxy->own_port)
        relay.server_fd = dial_inside(proxy->dial_fd, &(struct endpoint){.host = "localhost", .port = port});
    struct passage passage = {.client_fd = client_fd, .server_fd = relay.server_fd, .published_port = port};
    if (relay.server_fd >= 0 && access_enter(&proxy->access, &passage))
        relay_run(&relay);
    access_leave(&proxy->access, &passage);
    relay_free(&relay);
}

static void *connection_thread(void *argument)
{
    cleanup_free struct connection *connection = argument;
    struct gateway *gateway = connection->gateway;
    if (connection->published_port)
        forward_inside(&gateway->proxy, connection->fd, connection->published_port);
    else
        proxy_serve(&gateway->proxy, connection->fd);
    gateway_release(gateway);
    return NULL;
}

static int start_thread(struct connection *connection)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_t thread;
    int r = pthread_create(&thread, &attributes, connection_thread, connection);
    pthread_attr_destroy(&attributes);
    return -r;
}

/* Returns false when there is no room: the limit is reached, or descriptors or threads have run out. */
static bool accept_one(struct gateway *gateway, const struct listener *listener)
{
    if (atomic_load(&gateway->references) > LIMIT_GATEWAY_CONNECTIONS)
        return false;
    int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return errno == EAGAIN || errno == ECONNABORTED;

    struct connection *connection = xmalloc(sizeof(*connection));
    *connection = (struct connection){gateway, fd, listener->published_port};
    atomic_fetch_add(&gateway->references, 1);
    if (start_thread(connection) == 0)
        return true;
    atomic_fetch_sub(&gateway->references, 1);
    close(fd);
    free(connection);
    return false;
}

int gateway_serve(struct gateway *gateway, int until_fd, int change_fd, struct error *err)
{
    enum {
        UNTIL,
        CHANGE,
        LISTENERS
    };
    struct pollfd fds[LISTENERS + MAX_LISTENERS] = {
        [UNTIL] = {until_fd, POLL_PEER_CLOSED}, [CHANGE] = {change_fd, POLLIN}};
    for (size_t i = 0; i < gateway->listener_count; i++)
        fds[LISTENERS + i] = (struct pollfd){.fd = gateway->listeners[i].fd, .events = POLLIN};

    for (bool has_room = true; !fds[UNTIL].revents && !fds[CHANGE].revents;) {
        size_t count = has_room ? gateway->listener_count : 0;
        if (poll(fds, LISTENERS + count, has_room ? -1 : BACKOFF_MS) < 0 && errno != EINTR)
            return error_set(err, -errno, "cannot wait for connections");
        has_room = true;
        for (size_t i = 0; i < count; i++)
            if (fds[LISTENERS + i].revents)
                has_room &= accept_one(gateway, &gateway->listeners[i]);
    }
    return !fds[UNTIL].revents;
}

void gateway_close(struct gateway *gateway)
{
    for (size_t i = 0; i < gateway->listener_count; i++)
        fd_close(&gateway->listeners[i].fd);
    pthread_mutex_lock(&gateway->proxy.report_lock);
    gateway->proxy.report = NULL;
    pthread_mutex_unlock(&gateway->proxy.report_lock);
    (void)shutdown(gateway->stopper_fd, SHUT_WR);
    fd_close(&gateway->stopper_fd);
    gateway_release(gateway);
}
