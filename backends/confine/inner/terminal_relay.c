#include "backends/confine/inner/terminal_relay.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "protocol/base/cleanup.h"

/* The socket is kept small, so that enlarging it at the end makes room for all that a terminal can hold. */
#define SOCKET_BYTES (16 * 1024)
#define FINAL_SOCKET_BYTES (1024 * 1024)

int terminal_relay_open(struct terminal_relay *relay, int master_fd)
{
    int pair[2];
    if (fcntl(master_fd, F_SETFL, O_NONBLOCK) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return -errno;
    setsockopt(pair[0], SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BYTES}, sizeof(int));
    relay->flows[0] = (struct terminal_flow){.from_fd = master_fd, .to_fd = pair[0]};
    relay->flows[1] = (struct terminal_flow){.from_fd = pair[0], .to_fd = master_fd};
    return pair[1];
}

void terminal_relay_watch(const struct terminal_relay *relay, struct pollfd fds[TERMINAL_RELAY_FDS])
{
    for (size_t i = 0; i < TERMINAL_RELAY_FDS; i++) {
        const struct terminal_flow *flow = &relay->flows[i];
        bool writing = flow->from_fd >= 0 && flow->sent < flow->size;
        fds[i] = (struct pollfd){.fd = writing ? flow->to_fd : flow->from_fd, .events = writing ? POLLOUT : POLLIN};
    }
}

/* Returns whether anything moved. */
static bool advance(struct terminal_flow *flow)
{
    if (flow->from_fd < 0)
        return false;
    bool writing = flow->sent < flow->size;
    ssize_t moved = writing ? write(flow->to_fd, flow->data + flow->sent, flow->size - flow->sent)
                            : read(flow->from_fd, flow->data, sizeof(flow->data));
    if (moved == 0 || (moved < 0 && errno != EAGAIN && errno != EINTR))
        flow->from_fd = -1;
    if (moved <= 0)
        return false;
    flow->size = writing ? flow->size : (size_t)moved;
    flow->sent = writing ? flow->sent + (size_t)moved : 0;
    return true;
}

void terminal_relay_step(struct terminal_relay *relay, const struct pollfd fds[TERMINAL_RELAY_FDS])
{
    for (size_t i = 0; i < TERMINAL_RELAY_FDS; i++)
        if (fds[i].revents && !advance(&relay->flows[i]) && fds[i].revents & (POLLHUP | POLLERR))
            relay->flows[i].from_fd = -1;
}

void terminal_relay_flush(struct terminal_relay *relay)
{
    struct terminal_flow *output = &relay->flows[0];
    if (output->from_fd >= 0)
        setsockopt(output->to_fd, SOL_SOCKET, SO_SNDBUF, &(int){FINAL_SOCKET_BYTES}, sizeof(int));
    while (advance(output))
        ;
}
