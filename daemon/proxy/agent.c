#include "daemon/proxy/agent.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>

#include "backends/sys/socket.h"
#include "daemon/proxy/relay.h"

enum agent_request {
    AGENT_LIST_KEYS = 11,
    AGENT_SIGN = 13,
    AGENT_EXTENSION = 27,
};

static bool may_pass(const char *body, size_t size)
{
    /* With this, ssh tells the agent which host a signature is for, so that keys can be confined to some. */
    static const char binding[] = "\0\0\0\030session-bind@openssh.com";
    if (body[0] == AGENT_EXTENSION)
        return size >= sizeof(binding) && memcmp(body + 1, binding, sizeof(binding) - 1) == 0;
    return body[0] == AGENT_LIST_KEYS || body[0] == AGENT_SIGN;
}

static int filter_requests(void *unused, struct buffer *received, struct buffer *to_send)
{
    (void)unused;
    /* Of a type that no agent knows, so that the agent itself says no, and in its turn. */
    static const char meaningless[] = {0, 0, 0, 1, 0};
    for (uint32_t size = 0; received->size >= sizeof(size);) {
        memcpy(&size, received->data, sizeof(size));
        size = ntohl(size);
        if (size == 0 || size > LIMIT_AGENT_MESSAGE_BYTES)
            return -EBADMSG;
        if (received->size < sizeof(size) + size)
            break;
        if (may_pass(received->data + sizeof(size), size))
            buffer_append(to_send, received->data, sizeof(size) + size);
        else
            buffer_append(to_send, meaningless, sizeof(meaningless));
        buffer_consume(received, sizeof(size) + size);
    }
    return 0;
}

void agent_serve(const char *agent_path, int client_fd, int stop_fd)
{
    int fd = socket_connect(agent_path);
    struct relay relay = {.client_fd = client_fd,
                          .server_fd = fd < 0 ? -1 : fd,
                          .stop_fd = stop_fd,
                          .from_client.filter = filter_requests};
    if (relay.server_fd >= 0 && fcntl(relay.server_fd, F_SETFL, O_NONBLOCK) == 0)
        relay_run(&relay);
    relay_free(&relay);
}
