/* The allow-list proxy's socket. With no network namespace it listens on the host's loopback, where every local user
 * could reach it. So it takes only segments that are signed with the session's key (RFC 2385), and the broker puts that
 * key on each socket that it connects. */
#pragma once

#include "backends/confine/sandbox.h"

#define PROXY_KEY_BYTES 32

struct proxy_door {
    uint16_t port; /* 0 without a proxy */
    unsigned char key[PROXY_KEY_BYTES];
};

/* Opens ready.proxy_fd, or finds the door of the session that the sandbox joins, and sets the proxy variables. */
int proxy_door_open(struct sandbox *sandbox, struct proxy_door *out, struct error *err);
int proxy_door_sign(const struct proxy_door *door, int socket_fd);
