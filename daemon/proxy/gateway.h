/* All of one session's traffic with the outside: its name lookups, and on a thread of its own each
 * connection through a door, to the proxy, to a published port or to the ssh agent. Runs as the caller. */
#pragma once

#include "daemon/proxy/proxy.h"
#include "protocol/base/error.h"
#include "protocol/policy/policy.h"

#define LIMIT_GATEWAY_CONNECTIONS 256 /* at once; more wait to be accepted */

struct gateway_options {
    const struct policy *policy;
    struct guest *first; /* whose policy that is */
    int resolver_fd;     /* bound in the sandbox; or -1 */
    int proxy_fd;        /* listens in the sandbox; or -1 */
    int dial_fd;         /* see forward.h; or -1 */
    /* Called by one thread at a time, and never after gateway_close(). */
    void (*report)(void *context, const struct net_denial *denial);
    void *context;
};

struct gateway;

/* Binds the published ports. Takes the guest and the descriptors. */
int gateway_open(const struct gateway_options *options, struct gateway **ret, struct error *err);
/* Accepts connections until the peer of the socket `until_fd` shuts down (0), or `change_fd` is readable (1). */
int gateway_serve(struct gateway *gateway, int until_fd, int change_fd, struct error *err);
/* Takes the guest, who keeps its own hosts until the next change. */
void gateway_add_guest(struct gateway *gateway, struct guest *guest);
/* Puts all guests under the network section of `policy`, and cuts the connections that it does not allow. A failure
 * changes nothing. */
int gateway_change(struct gateway *gateway, const struct policy *policy, struct error *err);
/* Frees the ports at once. Connections end in the background, as a name lookup cannot be interrupted. */
void gateway_close(struct gateway *gateway);
