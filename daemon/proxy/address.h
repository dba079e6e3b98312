/* IP addresses, and which of them the proxy may connect to. Nothing here opens a connection. */
#pragma once

#include <netinet/in.h>

#include "protocol/policy/host_rule.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

enum address_scope {
    SCOPE_PUBLIC,
    SCOPE_UNSPECIFIED,
    SCOPE_LOOPBACK,
    SCOPE_LINK_LOCAL,
    SCOPE_PRIVATE,
    SCOPE_MAPPED,
    SCOPE_RESERVED,
};

/* Adjectives, indexed by the enum. */
extern const char *const address_scope_names[];

/* -EINVAL unless `host` is an address. */
int address_parse(const char *host, uint16_t port, union address *ret);
struct endpoint address_to_endpoint(const union address *address);
socklen_t address_size(const union address *address);
/* Whether the first `bits` bits are those of `network`, in the same family. */
bool address_is_in(const union address *address, const union address *network, unsigned bits);

enum address_scope address_scope_of(const union address *address);
/* Whether an allowed name may lead here: to a public address, or to one that `rules` names itself. */
bool address_is_allowed(const union address *address, const struct strv *rules);
