/* Carries a terminal's bytes between the inner init's master and a socket for the server. The server must not have the
 * master itself: the caller can reach that open file, make it block, and so stop the server's loop. */
#pragma once

#include <limits.h>
#include <poll.h>
#include <stddef.h>

#define TERMINAL_RELAY_FDS 2

struct terminal_relay {
    /* From the master to the socket, and back. */
    struct terminal_flow {
        int from_fd; /* -1 when there is nothing to relay */
        int to_fd;
        size_t sent;
        size_t size;
        char data[PIPE_BUF];
    } flows[TERMINAL_RELAY_FDS];
};

#define TERMINAL_RELAY_NONE ((struct terminal_relay){.flows = {{.from_fd = -1}, {.from_fd = -1}}})

/* Takes `master_fd`. Returns the server's end. */
int terminal_relay_open(struct terminal_relay *relay, int master_fd);
void terminal_relay_watch(const struct terminal_relay *relay, struct pollfd fds[TERMINAL_RELAY_FDS]);
void terminal_relay_step(struct terminal_relay *relay, const struct pollfd fds[TERMINAL_RELAY_FDS]);
/* Once the command has ended: passes on the output that is left, without waiting for the server to read. */
void terminal_relay_flush(struct terminal_relay *relay);
