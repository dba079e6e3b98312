/* Names to addresses, and addresses to connections. Blocks, for a bounded time. Runs as the caller. */
#pragma once

#include "daemon/proxy/address.h"
#include "protocol/base/error.h"

#define LIMIT_ADDRESSES 16 /* tried for one name */
#define CONNECT_TIMEOUT_MS 30000

struct address_list {
    union address items[LIMIT_ADDRESSES];
    size_t count;
};

int dial_resolve(const struct endpoint *target, struct address_list *ret, struct error *err);
/* A non-blocking connection to whichever of the addresses answers first. `channel_fd` is -1 for the host's network. */
int dial_any(const struct address_list *addresses, int channel_fd);

/* Whether the target is a loopback address or a name for one, by its spelling alone. */
bool endpoint_is_loopback(const struct endpoint *target);
/* A non-blocking connection to such a target in the sandbox, through the channel of forward.h. */
int dial_inside(int channel_fd, const struct endpoint *target);
