#include "daemon/proxy/listeners.h"

#include <fcntl.h>

#include "protocol/policy/proxy_env.h"
#include "protocol/wire/forward.h"

#define INSIDE_TIMEOUT_MS 3000

/* Takes `new_fd`, a socket that is not bound yet. */
static int listen_at(struct listeners *listeners, int new_fd, const char *host, uint16_t port, bool is_proxy)
{
    cleanup_fd int fd = new_fd;
    union address address;
    (void)address_parse(host, port, &address);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, address_size(&address)) < 0 || listen(fd, SOMAXCONN) < 0)
        return -errno;
    listeners->items[listeners->count++] = (struct listener){TAKE_FD(fd), is_proxy ? 0 : port};
    return 0;
}

static int publish_port(struct listeners *listeners, uint16_t port, struct error *err)
{
    const int type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
    int r = listen_at(listeners, socket(AF_INET, type, 0), "127.0.0.1", port, false);
    /* A host need not have IPv6, but another server there would get the requests for "localhost". */
    if (r == 0 && listen_at(listeners, socket(AF_INET6, type, 0), "::1", port, false) == -EADDRINUSE)
        r = -EADDRINUSE;
    if (r == 0)
        return 0;
    r = r == -EADDRINUSE ? error_raise(err, ERROR_BUSY, "cannot publish port %u: it is in use on the host", port)
                         : error_set(err, r, "cannot publish port %u", port);
    error_hint(err, "choose another port for network.publish, or stop what listens on this one");
    return r;
}

/* For a session that began without a proxy. */
static int open_proxy_inside(struct listeners *listeners, struct proxy *proxy, struct error *err)
{
    int fd = forward_socket(proxy->dial_fd, AF_INET, INSIDE_TIMEOUT_MS);
    if (fd < 0)
        return error_set(err, fd, "cannot reach the sandbox's loopback to open the proxy");
    int r = listen_at(listeners, fd, "127.0.0.1", PROXY_PORT, true);
    if (r < 0)
        return error_set(err, r, "cannot listen for the proxy on port %d of the sandbox", PROXY_PORT);
    proxy->own_port = PROXY_PORT;
    return 0;
}

bool listeners_publish(const struct listeners *listeners, uint16_t port)
{
    for (size_t i = 0; i < listeners->count; i++)
        if (listeners->items[i].published_port == port)
            return true;
    return false;
}

static int add_listeners(struct listeners *listeners, struct proxy *proxy, const struct policy *policy,
                         struct error *err)
{
    if (proxy->dial_fd < 0)
        return 0;
    for (size_t i = 0; i < policy->publish_count; i++) {
        int r = listeners_publish(listeners, policy->publish[i]) ? 0 : publish_port(listeners, policy->publish[i], err);
        if (r < 0)
            return r;
    }
    return policy->network == NETWORK_ALLOWLIST && proxy->own_port == 0 ? open_proxy_inside(listeners, proxy, err) : 0;
}

/* The proxy's own stays, and refuses what the policy does not allow. */
static void drop_listeners(struct listeners *listeners, const struct policy *policy)
{
    size_t kept = 0;
    for (size_t i = 0; i < listeners->count; i++) {
        struct listener *listener = &listeners->items[i];
        bool is_wanted = listener->published_port == 0;
        for (size_t j = 0; j < policy->publish_count; j++)
            is_wanted |= policy->publish[j] == listener->published_port;
        if (is_wanted)
            listeners->items[kept++] = *listener;
        else
            fd_close(&listener->fd);
    }
    listeners->count = kept;
}

int listeners_change(struct listeners *listeners, struct proxy *proxy, const struct policy *policy, struct error *err)
{
    size_t earlier_count = listeners->count;
    int r = add_listeners(listeners, proxy, policy, err);
    if (r < 0) {
        while (listeners->count > earlier_count)
            fd_close(&listeners->items[--listeners->count].fd);
        return r;
    }
    drop_listeners(listeners, policy);
    return 0;
}

int listeners_adopt_proxy(struct listeners *listeners, struct proxy *proxy, int fd)
{
    listeners->items[listeners->count++] = (struct listener){.fd = fd};
    union address own = {0};
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || getsockname(fd, &own.any, &(socklen_t){sizeof(own)}) < 0)
        return -errno;
    proxy->own_port = address_to_endpoint(&own).port;
    return 0;
}

void listeners_close(struct listeners *listeners)
{
    while (listeners->count > 0)
        fd_close(&listeners->items[--listeners->count].fd);
}
