/* Moves bytes both ways between two non-blocking sockets, in bounded memory. */
#pragma once

#include <stdbool.h>

#include "protocol/base/buffer.h"

#define RELAY_IDLE_MS (60 * 60 * 1000)
#define RELAY_LINGER_MS \
    30000 /* for the client to hang up after the server has, and for what a sandbox sent before it ended */
#define RELAY_DRAIN_MS 1000 /* for the answer to that */

/* Moves what may pass from `received` to `to_send`, and leaves what it cannot judge yet. Negative ends the relay. */
typedef int relay_filter(void *context, struct buffer *received, struct buffer *to_send);

struct flow {
    relay_filter *filter; /* NULL passes everything */
    struct buffer received;
    struct buffer to_send;
    bool has_pipe; /* once much has come with no filter, it goes through that instead of the buffers */
    int pipe_fds[2];
    size_t piped;
    bool ended;  /* no more will be received */
    bool closed; /* nor sent */
    bool broken; /* the sender's connection failed, so its end is no clean one */
};

/* The buffers may hold something to begin with. */
struct relay {
    int client_fd;
    int server_fd;
    int stop_fd;           /* becomes readable when the session ends */
    bool server_is_inside; /* else the client is */
    struct flow from_client;
    struct flow from_server;
    void *context;
};

void relay_run(struct relay *relay);
/* Moves the first `size` bytes, for filters. */
void relay_pass(struct buffer *received, size_t size, struct buffer *to_send);
/* Waits, unless the session ends first, and appends what came. Returns how much, 0 at the end, or an error. */
int relay_receive(const struct relay *relay, int fd, int timeout_ms, struct buffer *out);
/* Makes closing the socket a reset. */
void relay_reset(int fd);
/* Closes both sockets. */
void relay_free(struct relay *relay);
