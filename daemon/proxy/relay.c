#include "daemon/proxy/relay.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "backends/sys/fd.h"
#include "protocol/base/io.h"

#define READ_BYTES 65536
#define PIPE_BYTES (256 * 1024)
#define HELD_BYTES (2L * READ_BYTES) /* a filter that holds this much back is given no more */

static int receive_some(int fd, struct buffer *out)
{
    ssize_t size = recv(fd, buffer_reserve(out, READ_BYTES), READ_BYTES, 0);
    int r = size < 0 ? -errno : (int)size;
    buffer_commit(out, size > 0 ? (size_t)size : 0);
    return r;
}

int relay_receive(const struct relay *relay, int fd, int timeout_ms, struct buffer *out)
{
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = relay->stop_fd, .events = POLLIN}};
    if (poll(fds, ARRAY_SIZE(fds), MAX(timeout_ms, 0)) <= 0)
        return -ETIMEDOUT;
    return fds[1].revents ? -ECANCELED : receive_some(fd, out);
}

void relay_pass(struct buffer *received, size_t size, struct buffer *to_send)
{
    if (size == 0)
        return;
    buffer_append(to_send, received->data, size);
    buffer_consume(received, size);
}

static bool flow_has_output(const struct flow *flow)
{
    return flow->to_send.size > 0 || flow->piped > 0;
}

static ssize_t flow_send(struct flow *flow, int to_fd)
{
    if (flow->piped > 0) {
        ssize_t sent = pipe_move(to_fd, flow->pipe_fds[0], flow->piped);
        flow->piped -= (size_t)MAX(sent, 0);
        return sent;
    }
    ssize_t sent = or_errno(send(to_fd, flow->to_send.data, flow->to_send.size, MSG_NOSIGNAL));
    buffer_consume(&flow->to_send, (size_t)MAX(sent, 0));
    return sent;
}

/* Filters what has come and sends what the socket takes. Negative ends the relay. */
static int flow_advance(struct flow *flow, struct flow *opposite, int to_fd, void *context)
{
    if (!flow->filter)
        relay_pass(&flow->received, flow->received.size, &flow->to_send);
    else if (flow->filter(context, &flow->received, &flow->to_send) < 0)
        return -EBADMSG;

    if (flow_has_output(flow) && !flow->closed) {
        ssize_t sent = flow_send(flow, to_fd);
        /* The kernel reports a reset once: after this, reading would find a clean end. */
        opposite->broken |= sent == -ECONNRESET;
        flow->closed = sent <= 0 && sent != -EAGAIN;
    }
    if (flow->closed) {
        buffer_free(&flow->to_send);
        flow->piped = 0;
    }
    if (flow->ended && !flow_has_output(flow) && !flow->closed) {
        if (flow->broken)
            return -ECONNRESET;
        (void)shutdown(to_fd, SHUT_WR);
        flow->closed = true;
    }
    return 0;
}

static bool flow_wants_input(const struct flow *flow)
{
    return !flow->ended && !flow_has_output(flow) && flow->received.size < HELD_BYTES;
}

static struct pollfd socket_interest(int fd, const struct flow *from, const struct flow *to)
{
    short events = (short)((flow_wants_input(from) ? POLLIN : 0) | (flow_has_output(to) ? POLLOUT : 0));
    return (struct pollfd){.fd = events ? fd : -1, .events = events};
}

static void flow_receive(struct flow *flow, const struct pollfd *from)
{
    if (!(from->events & POLLIN) || !(from->revents & ~POLLOUT))
        return;
    bool pipes = flow->has_pipe && !flow->closed;
    ssize_t size = pipes ? pipe_move(flow->pipe_fds[1], from->fd, PIPE_BYTES) : receive_some(from->fd, &flow->received);
    if (pipes)
        flow->piped = (size_t)MAX(size, 0);
    if (size == READ_BYTES && !flow->filter && !flow->has_pipe && pipe2(flow->pipe_fds, O_CLOEXEC | O_NONBLOCK) == 0) {
        flow->has_pipe = true;
        (void)pipe_enlarge(flow->pipe_fds[0], PIPE_BYTES);
    }
    flow->ended = size <= 0 && size != -EAGAIN;
    flow->broken |= flow->ended && size < 0;
}

static void relay_pump(struct relay *relay)
{
    struct flow *up = &relay->from_client;
    struct flow *down = &relay->from_server;
    (void)setsockopt(relay->client_fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)setsockopt(relay->server_fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    /* The client is read to its end even when the server is done: closing on unread data would reset the connection,
     * and could cost the client its answer. */
    struct flow *outward = relay->server_is_inside ? down : up;
    for (int64_t stopped_ms = NEVER;;) {
        if (flow_advance(down, up, relay->client_fd, relay->context) < 0 ||
            flow_advance(up, down, relay->server_fd, relay->context) < 0 || (down->closed && up->ended && up->closed))
            return;
        int64_t grace_ms = outward->closed ? RELAY_DRAIN_MS : RELAY_LINGER_MS;
        int64_t left = stopped_ms == NEVER ? NEVER : stopped_ms + grace_ms - monotonic_ms();
        struct pollfd fds[] = {
            socket_interest(relay->client_fd, up, down),
            socket_interest(relay->server_fd, down, up),
            {.fd = stopped_ms == NEVER ? relay->stop_fd : -1, .events = POLLIN},
        };
        if (left <= 0 ||
            poll(fds, ARRAY_SIZE(fds), (int)MIN(left, down->closed ? RELAY_LINGER_MS : RELAY_IDLE_MS)) <= 0)
            return;
        if (fds[2].revents)
            stopped_ms = monotonic_ms();
        flow_receive(up, &fds[0]);
        flow_receive(down, &fds[1]);
        /* With the client gone, the rest of the server's answer is not worth fetching. */
        down->ended |= down->closed;
    }
}

void relay_reset(int fd)
{
    (void)setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

/* Makes closing `to_fd` a reset if the flow broke. A reset drops what is unsent, so that is waited for. */
static void flow_pass_reset(const struct flow *flow, int to_fd, int stop_fd)
{
    if (!flow->broken || flow->closed)
        return;
    struct pollfd fds[] = {{.fd = to_fd, .events = POLLOUT}, {.fd = stop_fd, .events = POLLIN}};
    (void)setsockopt(to_fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){1}, sizeof(int));
    (void)poll(fds, ARRAY_SIZE(fds), RELAY_LINGER_MS);
    relay_reset(to_fd);
}

void relay_run(struct relay *relay)
{
    relay_pump(relay);
    /* What is cut short must not look complete. */
    relay->from_client.broken |= flow_has_output(&relay->from_client);
    relay->from_server.broken |= flow_has_output(&relay->from_server);
    flow_pass_reset(&relay->from_server, relay->client_fd, relay->stop_fd);
    flow_pass_reset(&relay->from_client, relay->server_fd, relay->stop_fd);
}

static void flow_free(struct flow *flow)
{
    buffer_free(&flow->received);
    buffer_free(&flow->to_send);
    for (size_t i = 0; flow->has_pipe && i < ARRAY_SIZE(flow->pipe_fds); i++)
        fd_close(&flow->pipe_fds[i]);
}

void relay_free(struct relay *relay)
{
    fd_close(&relay->client_fd);
    fd_close(&relay->server_fd);
    flow_free(&relay->from_client);
    flow_free(&relay->from_server);
}
