/* The name server of a session's sandboxes. It gives each allowed name an address that stands for it (names.h), says
 * that other names do not exist, and asks nobody: no query leaves the machine. Runs as the caller. */
#pragma once

#include "daemon/proxy/proxy.h"

struct resolver {
    int fd;              /* a UDP socket in the sandbox; or -1 */
    struct strv domains; /* that the host's settings have programs append to a name */
    char own_name[HOST_NAME_BYTES + 1];
};

/* Takes `fd`, which may be -1. */
void resolver_open(struct resolver *resolver, int fd);
/* Answers one query, if one is waiting. It cannot tell which of the `guests` has asked. */
void resolver_serve(const struct resolver *resolver, struct proxy *proxy, struct guest *guests);
void resolver_close(struct resolver *resolver);
