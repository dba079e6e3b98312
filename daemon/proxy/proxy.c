#include "daemon/proxy/proxy.h"

#include <string.h>
#include <strings.h>

#include "daemon/proxy/dial.h"
#include "daemon/proxy/door.h"
#include "daemon/proxy/hosts_file.h"
#include "daemon/proxy/http.h"
#include "daemon/proxy/relay.h"
#include "daemon/proxy/upstream.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define STATUS_SWITCHING_PROTOCOLS 101

enum phase {
    PHASE_AWAITING_RESPONSE,
    PHASE_RESPONDING,
    PHASE_UPGRADED,
};

struct exchange {
    struct proxy *proxy;
    struct guest *guest;
    struct relay relay;
    struct passage passage;
    struct http_request request;
    struct endpoint destination; /* the request's target, or the address that network.allow has for it */
    bool through_upstream;
    struct buffer upstream_headers;
    enum phase phase;
    struct error err;
};

int proxy_deny(struct proxy *proxy, const struct guest *guest, const struct endpoint *target,
               const struct endpoint *missing, const char *reason, struct error *err)
{
    struct endpoint entry = *missing;
    if (!entry.is_address && (entry.port == 80 || entry.port == 443))
        entry.port = 0;
    cleanup_free char *rule = endpoint_format(&entry);
    cleanup_free char *word = text_shell_word(rule);
    cleanup_free char *allow = xasprintf("--allow-net %s", word);
    cleanup_free char *spelled = endpoint_format(target);
    pthread_mutex_lock(&proxy->report_lock);
    if (proxy->report)
        proxy->report(proxy->context, &(struct net_denial){guest ? guest->id : NULL, spelled, reason, allow});
    pthread_mutex_unlock(&proxy->report_lock);
    return error_raise(err, ERROR_POLICY_DENIED, "%s is refused: %s; %s would allow it", spelled, reason, allow);
}

static int deny(struct exchange *exchange, struct endpoint missing, const char *reason)
{
    return proxy_deny(exchange->proxy, exchange->guest, &exchange->request.target, &missing, reason, &exchange->err);
}

/* Keeps the addresses that the policy allows, and refuses if that leaves none. An upstream proxy chooses among them
 * by itself, so then all must be allowed (loopback aside, whose two addresses are one host). */
static int check_addresses(struct exchange *exchange, struct address_list *addresses)
{
    struct address_list allowed = {0};
    const union address *refused = NULL;
    for (size_t i = 0; i < addresses->count; i++) {
        if (access_allows_address(&exchange->guest->access, &addresses->items[i]))
            allowed.items[allowed.count++] = addresses->items[i];
        else if (!refused)
            refused = &addresses->items[i];
    }
    if (!refused ||
        (allowed.count > 0 && (!exchange->through_upstream || endpoint_is_loopback(&exchange->request.target)))) {
        *addresses = allowed;
        return 0;
    }
    struct endpoint address = address_to_endpoint(refused);
    cleanup_free char *reason = xasprintf("it resolves to the %s address %s, which network.allow does not name",
                                          address_scope_names[address_scope_of(refused)], address.host);
    return deny(exchange, address, reason);
}

static int connect_to(struct exchange *exchange, const struct address_list *addresses, const struct endpoint *endpoint)
{
    int fd = dial_any(addresses, -1);
    if (fd < 0)
        return error_set(&exchange->err, fd, "cannot connect to port %u of %s", endpoint->port, endpoint->host);
    exchange->relay.server_fd = fd;
    return 0;
}

static int connect_upstream(struct exchange *exchange, const char *url)
{
    struct address_list addresses = {0};
    struct endpoint upstream;
    int r = upstream_parse(url, &upstream, &exchange->upstream_headers, &exchange->err);
    if (r < 0)
        return r;
    r = dial_resolve(&upstream, &addresses, &exchange->err);
    if (r == 0)
        r = connect_to(exchange, &addresses, &upstream);
    if (r < 0)
        error_prefix(&exchange->err, "upstream proxy");
    return r;
}

/* The local address that a program which knows no proxy would connect to for `name`, without asking a name server. */
static bool find_local_address(const struct endpoint *name, struct endpoint *ret)
{
    union address address;
    if (name->is_address ? string_equal(name->host, "0.0.0.0") : endpoint_is_loopback(name))
        (void)address_parse("127.0.0.1", name->port, &address);
    else if (name->is_address || !hosts_file_address_of(name, &address) || address_scope_of(&address) == SCOPE_PUBLIC)
        return false;
    *ret = address_to_endpoint(&address);
    return true;
}

/* Before any lookup, for a query would carry the name out. */
static int check_host(struct exchange *exchange)
{
    struct guest *guest = exchange->guest;
    const struct endpoint *target = &exchange->request.target;
    struct endpoint *destination = &exchange->destination;
    *destination = *target;
    if (access_allows_host(&guest->access, target))
        return 0;
    /* An upstream proxy would be given the name, and might take it for another host. */
    struct endpoint local;
    if (find_local_address(target, &local) && !upstream_choose(&guest->upstream, &local, !exchange->request.path))
        *destination = local;
    if (access_allows_host(&guest->access, destination))
        return 0;
    if (endpoint_is_loopback(destination))
        return deny(exchange, *destination,
                    "nothing listens there in the sandbox, and the host's port is not in network.allow");
    return deny(exchange, *destination,
                access_allows_name(&guest->access, target) ? "that port of the host is not in network.allow"
                                                           : "the host is not in network.allow");
}

static int connect_outside(struct exchange *exchange)
{
    const struct endpoint *target = &exchange->destination;
    const char *url = upstream_choose(&exchange->guest->upstream, target, !exchange->request.path);
    exchange->through_upstream = url != NULL;
    if (url && strcasecmp(exchange->request.method, "TRACE") == 0)
        return error_raise(&exchange->err, ERROR_POLICY_DENIED,
                           "TRACE is refused through an upstream proxy: the answer could show its password");
    struct address_list addresses = {0};
    int r = dial_resolve(target, &addresses, &exchange->err);
    if (r == 0)
        r = check_addresses(exchange, &addresses);
    else if (url)
        r = 0; /* on such networks it is often the upstream alone that knows outside names */
    if (r == 0)
        r = url ? connect_upstream(exchange, url) : connect_to(exchange, &addresses, target);
    exchange->passage = (struct passage){.target = *target, .addresses = addresses};
    return r;
}

static int enter(struct exchange *exchange)
{
    exchange->passage.client_fd = exchange->relay.client_fd;
    exchange->passage.server_fd = exchange->relay.server_fd;
    if (!access_enter(&exchange->guest->access, &exchange->passage))
        return deny(exchange, exchange->request.target, "the host is no longer in network.allow");
    return 0;
}

static int connect_server(struct exchange *exchange)
{
    struct proxy *proxy = exchange->proxy;
    const struct endpoint *target = &exchange->request.target;
    /* To a command, loopback is first of all the sandbox's own, and that needs no permission. */
    int inside_fd = target->port == proxy->own_port ? -1 : dial_inside(proxy->dial_fd, target);
    if (inside_fd >= 0) {
        exchange->relay.server_fd = inside_fd;
        return 0;
    }
    int r = check_host(exchange);
    if (r == 0)
        r = connect_outside(exchange);
    return r < 0 ? r : enter(exchange);
}

static int read_request(struct exchange *exchange)
{
    struct relay *relay = &exchange->relay;
    struct buffer *received = &relay->from_client.received;
    int64_t deadline = monotonic_ms() + PROXY_HEAD_TIMEOUT_MS;
    ssize_t head_size = 0;
    while (head_size == 0) {
        if (relay_receive(relay, relay->client_fd, (int)(deadline - monotonic_ms()), received) <= 0)
            return error_raise(&exchange->err, ERROR_INVALID_REQUEST, "no whole request came");
        head_size = http_request_parse(received->data, received->size, &exchange->request, &exchange->err);
    }
    if (head_size < 0)
        return (int)head_size;
    buffer_consume(received, (size_t)head_size);
    return 0;
}

/* Nothing of the client's is sent until the upstream has agreed, or it would take that for a request of its own. */
static int open_upstream_tunnel(struct exchange *exchange)
{
    struct relay *relay = &exchange->relay;
    cleanup_buffer struct buffer head = {0};
    http_request_write(&exchange->request, buffer_string(&exchange->upstream_headers), &head);
    int r = write_all(relay->server_fd, head.data, head.size);
    if (r < 0)
        return error_set(&exchange->err, r, "cannot write to the upstream proxy");

    struct buffer *received = &relay->from_server.received;
    cleanup_buffer struct buffer unused = {0};
    int status = 0;
    int64_t deadline = monotonic_ms() + PROXY_HEAD_TIMEOUT_MS + CONNECT_TIMEOUT_MS;
    ssize_t head_size = 0;
    while (head_size == 0 && relay_receive(relay, relay->server_fd, (int)(deadline - monotonic_ms()), received) > 0)
        head_size = http_response_parse(received->data, received->size, &status, &unused);
    if (head_size <= 0)
        return error_raise(&exchange->err, ERROR_IO, "the upstream proxy gave no answer in HTTP");
    if (status / 100 != 2)
        return error_raise(&exchange->err, ERROR_IO, "the upstream proxy refused with status %d", status);
    buffer_consume(received, (size_t)head_size);
    return 0;
}

static int prepare_tunnel(struct exchange *exchange)
{
    int r = exchange->through_upstream ? open_upstream_tunnel(exchange) : 0;
    if (r == 0)
        buffer_append_string(&exchange->relay.from_server.to_send, "HTTP/1.1 200 Connection established\r\n\r\n");
    return r;
}

/* Passes the request's body. What follows it is another request, which nobody has checked. */
static int filter_request(void *context, struct buffer *received, struct buffer *to_send)
{
    struct exchange *exchange = context;
    struct http_body *body = &exchange->request.body;
    ssize_t size = exchange->phase == PHASE_UPGRADED ? (ssize_t)received->size
                                                     : http_body_scan(body, received->data, received->size);
    if (size < 0)
        return (int)size;
    relay_pass(received, (size_t)size, to_send);
    if (body->state == BODY_DONE && !(exchange->request.upgrades && exchange->phase == PHASE_AWAITING_RESPONSE))
        buffer_free(received);
    return 0;
}

static int filter_response(void *context, struct buffer *received, struct buffer *to_send)
{
    struct exchange *exchange = context;
    while (exchange->phase == PHASE_AWAITING_RESPONSE) {
        int status = 0;
        ssize_t head_size = http_response_parse(received->data, received->size, &status, to_send);
        if (head_size <= 0)
            return (int)head_size;
        buffer_consume(received, (size_t)head_size);
        if (status == STATUS_SWITCHING_PROTOCOLS && exchange->request.upgrades)
            exchange->phase = PHASE_UPGRADED;
        else if (status >= 200)
            exchange->phase = PHASE_RESPONDING;
    }
    relay_pass(received, received->size, to_send);
    return 0;
}

static void prepare_request(struct exchange *exchange)
{
    struct relay *relay = &exchange->relay;
    const char *proxy_headers = exchange->through_upstream ? buffer_string(&exchange->upstream_headers) : NULL;
    http_request_write(&exchange->request, proxy_headers, &relay->from_client.to_send);
    relay->from_client.filter = filter_request;
    relay->from_server.filter = filter_response;
    relay->context = exchange;
}

static const char *status_of(enum error_kind kind)
{
    switch (kind) {
    case ERROR_POLICY_DENIED:
        return "403 Forbidden by sandbox policy";
    case ERROR_INVALID_REQUEST:
        return "400 Bad Request";
    case ERROR_LIMIT_EXCEEDED:
        return "431 Request Header Fields Too Large";
    default:
        return "502 Bad Gateway";
    }
}

/* Sets the relay up as if a server had answered with the error and hung up. */
static void prepare_error(struct exchange *exchange)
{
    struct relay *relay = &exchange->relay;
    cleanup_free char *body = xasprintf("sandboxd: %s\n", exchange->err.message);
    access_leave(&exchange->guest->access, &exchange->passage);
    fd_close(&relay->server_fd);
    buffer_free(&relay->from_server.received);
    buffer_printf(&relay->from_server.to_send,
                  "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n%s",
                  status_of(exchange->err.kind), strlen(body), body);
    relay->from_server.ended = true;
    relay->from_client.closed = true;
}

static void exchange_free(struct exchange *exchange)
{
    access_leave(&exchange->guest->access, &exchange->passage);
    relay_free(&exchange->relay);
    http_request_free(&exchange->request);
    buffer_free(&exchange->upstream_headers);
}

void proxy_serve(struct proxy *proxy, struct guest *guest, int client_fd)
{
    CLEANUP(exchange_free)
    struct exchange exchange = {proxy, guest, {.client_fd = client_fd, .server_fd = -1, .stop_fd = proxy->stop_fd}};
    int r = read_request(&exchange);
    if (r == 0)
        r = connect_server(&exchange);
    if (r == 0 && exchange.request.path)
        prepare_request(&exchange);
    else if (r == 0)
        r = prepare_tunnel(&exchange);
    if (r < 0)
        prepare_error(&exchange);
    relay_run(&exchange.relay);
}

static int errno_of(const struct error *err)
{
    if (err->kind == ERROR_POLICY_DENIED)
        return ENETUNREACH;
    return err->code == -ECONNREFUSED ? ECONNREFUSED : EHOSTUNREACH;
}

void proxy_serve_plain(struct proxy *proxy, struct guest *guest, const struct endpoint *target, int reply_fd)
{
    CLEANUP(exchange_free)
    struct exchange exchange = {proxy,
                                guest,
                                {.client_fd = -1, .server_fd = -1, .stop_fd = proxy->stop_fd},
                                .request = {xstrdup("CONNECT"), *target, .minor_version = 1}};
    int r = check_host(&exchange);
    if (r == 0) {
        door_answer(reply_fd, DOOR_ALLOWED, 0);
        r = connect_outside(&exchange);
    }
    if (r == 0 && exchange.through_upstream)
        r = open_upstream_tunnel(&exchange);
    door_answer(reply_fd, r < 0 ? DOOR_FAILED : DOOR_CONNECTED, errno_of(&exchange.err));

    /* Init may not have waited to hear of a failure. */
    exchange.relay.client_fd = door_take_client(reply_fd, proxy->stop_fd);
    if (exchange.relay.client_fd >= 0 && r == 0 && enter(&exchange) == 0)
        relay_run(&exchange.relay);
    else
        relay_reset(exchange.relay.client_fd);
}
