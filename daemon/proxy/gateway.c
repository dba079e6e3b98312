#include "daemon/proxy/gateway.h"

#include <poll.h>

#include "backends/sys/fd.h"
#include "daemon/proxy/agent.h"
#include "daemon/proxy/door.h"
#include "daemon/proxy/listeners.h"
#include "daemon/proxy/relay.h"
#include "daemon/proxy/resolver.h"
#include "protocol/base/alloc.h"
#include "protocol/base/thread.h"

#define BACKOFF_MS 20 /* while there is no room for another connection */
#define THREAD_STACK_BYTES (512L * 1024)

struct gateway {
    atomic_int references; /* the opener has one, and each connection */
    struct proxy proxy;
    int stopper_fd; /* the other end of proxy.stop_fd */
    struct listeners listeners;
    struct resolver resolver;
    struct guest *guests; /* only the serving thread walks this list */
    struct guest *anyone; /* whoever comes to a listener */
};

struct connection {
    enum {
        TO_PROXY,
        TO_PUBLISHED_PORT,
        TO_DOOR,
        TO_AGENT
    } kind;
    struct guest *guest;
    int fd;
    struct endpoint target; /* of a knock; only the port of a published one */
    struct gateway *gateway;
};

static void gateway_release(struct gateway *gateway)
{
    if (atomic_fetch_sub(&gateway->references, 1) > 1)
        return;
    for (struct guest *next = gateway->guests, *guest; (guest = next); guest_free(guest))
        next = guest->next;
    guest_free(gateway->anyone);
    strv_free(&gateway->proxy.names.items);
    fd_close(&gateway->proxy.dial_fd);
    fd_close(&gateway->proxy.stop_fd);
    free(gateway);
}

int gateway_change(struct gateway *gateway, const struct policy *policy, struct error *err)
{
    int r = listeners_change(&gateway->listeners, &gateway->proxy, policy, err);
    if (r < 0)
        return r;
    bool has_proxy = policy->network == NETWORK_ALLOWLIST;
    const struct strv *hosts = has_proxy ? &policy->network_allow : &(struct strv){0};
    access_change(&gateway->anyone->access, hosts, policy->publish, policy->publish_count);
    for (struct guest *guest = gateway->guests; guest; guest = guest->next) {
        guest->has_proxy |= has_proxy;
        access_change(&guest->access, hosts, NULL, 0);
    }
    return 0;
}

static void add_covered(const struct strv *rules, const struct strv *by, struct strv *out)
{
    STRV_EACH (rule, rules)
        if (host_rules_cover(by, rule))
            strv_add(out, rule);
}

void gateway_add_guest(struct gateway *gateway, struct guest *guest)
{
    guest->next = gateway->guests;
    gateway->guests = guest;
    /* A command can get past its door to the proxy's shared port, so that leads only where all guests may go. */
    struct access *shared = &gateway->anyone->access;
    cleanup_strv struct strv common = {0};
    add_covered(&shared->allow, &guest->access.allow, &common);
    add_covered(&guest->access.allow, &shared->allow, &common);
    strv_sort_unique(&common);
    access_change(shared, &common, shared->ports, shared->port_count);
}

int gateway_open(const struct gateway_options *options, struct gateway **ret, struct error *err)
{
    struct gateway *gateway = xmalloc(sizeof(*gateway));
    *gateway = (struct gateway){.references = 1, .stopper_fd = -1, .guests = options->first};
    gateway->anyone = guest_new(&(struct guest_request){.upstream = options->first->upstream}, &(struct fd_list){0}, 0);
    gateway->proxy = (struct proxy){
        .names.lock = PTHREAD_MUTEX_INITIALIZER,
        .dial_fd = options->dial_fd,
        .stop_fd = -1,
        .report_lock = PTHREAD_MUTEX_INITIALIZER,
        .report = options->report,
        .context = options->context,
    };
    resolver_open(&gateway->resolver, options->resolver_fd);

    int r = options->proxy_fd < 0 ? 0 : listeners_adopt_proxy(&gateway->listeners, &gateway->proxy, options->proxy_fd);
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

static void forward_inside(struct proxy *proxy, struct access *access, int client_fd, uint16_t port)
{
    struct relay relay = {.client_fd = client_fd, .server_fd = -1, .stop_fd = proxy->stop_fd, .server_is_inside = true};
    /* The proxy is the sandbox's, and the caller's credentials are behind it: it is not for the host's other users. */
    if (port != proxy->own_port)
        relay.server_fd = dial_inside(proxy->dial_fd, &(struct endpoint){.host = "localhost", .port = port});
    struct passage passage = {.client_fd = client_fd, .server_fd = relay.server_fd, .published_port = port};
    if (relay.server_fd >= 0 && access_enter(access, &passage))
        relay_run(&relay);
    access_leave(access, &passage);
    relay_free(&relay);
}

static void *connection_thread(void *argument)
{
    cleanup_free struct connection *connection = argument;
    struct proxy *proxy = &connection->gateway->proxy;
    struct guest *guest = connection->guest;
    if (connection->kind == TO_PROXY)
        proxy_serve(proxy, guest, connection->fd);
    else if (connection->kind == TO_PUBLISHED_PORT)
        forward_inside(proxy, &guest->access, connection->fd, connection->target.port);
    else if (connection->kind == TO_DOOR)
        door_serve(proxy, guest, connection->target, connection->fd);
    else
        agent_serve(guest->agent_path, connection->fd, proxy->stop_fd);
    atomic_fetch_sub(&guest->connections, 1);
    gateway_release(connection->gateway);
    return NULL;
}

/* Takes the connection's descriptor. This and the next two return false when descriptors or threads have run out. */
static bool start_connection(struct gateway *gateway, struct connection given)
{
    struct connection *connection = xmalloc(sizeof(*connection));
    *connection = given;
    connection->gateway = gateway;
    atomic_fetch_add(&gateway->references, 1);
    atomic_fetch_add(&given.guest->connections, 1);
    if (thread_start_detached(connection_thread, connection, THREAD_STACK_BYTES) == 0)
        return true;
    atomic_fetch_sub(&given.guest->connections, 1);
    atomic_fetch_sub(&gateway->references, 1);
    close(given.fd);
    free(connection);
    return false;
}

static bool accept_one(struct gateway *gateway, int listener_fd, struct connection connection)
{
    connection.fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    return connection.fd < 0 ? errno == EAGAIN || errno == ECONNABORTED : start_connection(gateway, connection);
}

static bool take_knock(struct gateway *gateway, struct guest *guest)
{
    cleanup_message struct message knock = {0};
    int r = message_receive(guest->door_fd, &knock);
    if (r == 0 || r == -ECONNRESET) {
        fd_close(&guest->door_fd);
        fd_close(&guest->agent_fd);
    }
    if (r <= 0)
        return r == 0 || r == -EAGAIN;
    struct record record = message_record(&knock);
    cleanup_free char *text = record_get_string(&record);
    struct connection connection = {TO_DOOR, guest};
    if (!text || knock.type != DOOR_KNOCK || knock.fds.count != 1 ||
        endpoint_parse(text, strlen(text), &connection.target) < 0)
        return true;
    /* What listens there on the host is this gateway: the command's own server is just not up yet. */
    if (endpoint_is_loopback(&connection.target) && listeners_publish(&gateway->listeners, connection.target.port))
        return true;
    connection.fd = TAKE_FD(knock.fds.fds[0]);
    return start_connection(gateway, connection);
}

static size_t drop_departed_guests(struct gateway *gateway)
{
    size_t left = 0;
    for (struct guest **place = &gateway->guests, *guest; (guest = *place);) {
        if (guest->door_fd < 0 && atomic_load(&guest->connections) == 0) {
            *place = guest->next;
            guest_free(guest);
        } else {
            place = &guest->next;
            left++;
        }
    }
    return left;
}

static bool has_room(const struct gateway *gateway)
{
    return atomic_load(&gateway->references) <= LIMIT_GATEWAY_CONNECTIONS;
}

/* `fds` has the listeners, and then each guest's door and agent. Returns whether there is room for more. */
static bool take_arrivals(struct gateway *gateway, const struct pollfd *fds)
{
    bool ok = true;
    for (size_t i = 0; i < gateway->listeners.count; i++, fds++) {
        uint16_t port = gateway->listeners.items[i].published_port;
        struct connection connection = {port ? TO_PUBLISHED_PORT : TO_PROXY, gateway->anyone, .target.port = port};
        if (fds->revents)
            ok &= has_room(gateway) && accept_one(gateway, fds->fd, connection);
    }
    for (struct guest *guest = gateway->guests; guest; guest = guest->next, fds += 2) {
        if (fds[1].revents)
            ok &= has_room(gateway) && accept_one(gateway, guest->agent_fd, (struct connection){TO_AGENT, guest});
        if (fds[0].revents)
            ok &= has_room(gateway) && take_knock(gateway, guest);
    }
    return ok;
}

int gateway_serve(struct gateway *gateway, int until_fd, int change_fd, struct error *err)
{
    enum {
        UNTIL,
        CHANGE,
        RESOLVER,
        ARRIVALS
    };
    for (bool takes_more = true;;) {
        size_t count = ARRIVALS + gateway->listeners.count + 2 * drop_departed_guests(gateway);
        cleanup_free struct pollfd *fds = xcalloc(count, sizeof(*fds));
        struct pollfd *next = fds;
        *next++ = (struct pollfd){until_fd, POLL_PEER_CLOSED};
        *next++ = (struct pollfd){change_fd, POLLIN};
        *next++ = (struct pollfd){gateway->resolver.fd, POLLIN};
        for (size_t i = 0; i < gateway->listeners.count; i++)
            *next++ = (struct pollfd){gateway->listeners.items[i].fd, POLLIN};
        for (struct guest *guest = gateway->guests; guest; guest = guest->next) {
            *next++ = (struct pollfd){guest->door_fd, POLLIN};
            *next++ = (struct pollfd){guest->agent_fd, POLLIN};
        }

        if (poll(fds, takes_more ? count : ARRIVALS, takes_more ? -1 : BACKOFF_MS) < 0 && errno != EINTR)
            return error_set(err, -errno, "cannot wait for connections");
        /* A new guest is announced before its command starts, and so is known before that command's first request. */
        if (fds[UNTIL].revents || fds[CHANGE].revents)
            return !fds[UNTIL].revents;
        if (fds[RESOLVER].revents)
            resolver_serve(&gateway->resolver, &gateway->proxy, gateway->guests);
        takes_more = take_arrivals(gateway, fds + ARRIVALS);
    }
}

void gateway_close(struct gateway *gateway)
{
    listeners_close(&gateway->listeners);
    resolver_close(&gateway->resolver);
    for (struct guest *guest = gateway->guests; guest; guest = guest->next) {
        fd_close(&guest->door_fd);
        fd_close(&guest->agent_fd);
    }
    pthread_mutex_lock(&gateway->proxy.report_lock);
    gateway->proxy.report = NULL;
    pthread_mutex_unlock(&gateway->proxy.report_lock);
    (void)shutdown(gateway->stopper_fd, SHUT_WR);
    fd_close(&gateway->stopper_fd);
    gateway_release(gateway);
}
