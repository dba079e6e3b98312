/* The TCP ports at which a session's gateway listens: the proxy's, in the sandbox, and the published ones, on the
 * host's loopback. Runs as the caller. */
#pragma once

#include "daemon/proxy/proxy.h"

/* The proxy's, and two for each port; during a change, for the old ports and the new ones. */
#define MAX_LISTENERS (1 + 4 * LIMIT_POLICY_PORTS)

struct listener {
    int fd;
    uint16_t published_port; /* 0 for the proxy */
};

struct listeners {
    struct listener items[MAX_LISTENERS];
    size_t count;
};

/* Takes `fd`, which init has bound for the proxy. */
int listeners_adopt_proxy(struct listeners *listeners, struct proxy *proxy, int fd);
/* Listens where `policy` says, and nowhere else but at the proxy's port. A failure changes nothing. */
int listeners_change(struct listeners *listeners, struct proxy *proxy, const struct policy *policy, struct error *err);
bool listeners_publish(const struct listeners *listeners, uint16_t port);
void listeners_close(struct listeners *listeners);
