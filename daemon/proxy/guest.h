/* One sandbox as its session's gateway knows it: the hosts that it may reach, and the descriptors on which it asks.
 * Runs as the caller. */
#pragma once

#include <stdatomic.h>

#include "daemon/proxy/access.h"
#include "protocol/wire/jobs.h"

struct guest {
    struct guest *next;
    char *id; /* NULL for the one that stands for whoever reaches the proxy's shared port, and for published ports */
    struct access access;
    atomic_bool has_proxy;
    struct strv upstream; /* the caller's proxy variables, as NAME=VALUE */
    int door_fd;          /* see protocol/wire/door.h; or -1 */
    int agent_fd;         /* listens in the sandbox; or -1 */
    char *agent_path;
    atomic_int connections; /* it is not freed while there are any */
};

/* Takes its descriptors from `fds`, starting at `first`. NULL if they are not those that the request says. */
struct guest *guest_new(const struct guest_request *request, struct fd_list *fds, size_t first);
void guest_free(struct guest *guest);
