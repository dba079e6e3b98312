#include "daemon/proxy/address.h"

#include <arpa/inet.h>
#include <string.h>

const char *const address_scope_names[] = {"public",  "unspecified", "loopback", "link-local",
                                           "private", "mapped",      "reserved"};

/* The first match counts. */
struct range {
    uint8_t prefix[16];
    unsigned bits;
    enum address_scope scope;
};

static const struct range ipv4_ranges[] = {
    {{0}, 8, SCOPE_UNSPECIFIED},
    {{10}, 8, SCOPE_PRIVATE},
    {{100, 64}, 10, SCOPE_PRIVATE}, /* carrier-grade NAT, and mesh VPNs */
    {{127}, 8, SCOPE_LOOPBACK},
    {{168, 63, 129, 16}, 32, SCOPE_LINK_LOCAL}, /* Azure's host agent */
    {{169, 254}, 16, SCOPE_LINK_LOCAL},
    {{172, 16}, 12, SCOPE_PRIVATE},
    {{192, 0, 0}, 24, SCOPE_RESERVED},
    {{192, 168}, 16, SCOPE_PRIVATE},
    {{198, 18}, 15, SCOPE_RESERVED},
    {{224}, 3, SCOPE_RESERVED}, /* multicast, class E and broadcast */
    {{0}, 0, SCOPE_PUBLIC},
};

static const struct range ipv6_ranges[] = {
    {{0}, 128, SCOPE_UNSPECIFIED},
    {{[15] = 1}, 128, SCOPE_LOOPBACK},
    {{[10] = 0xff, 0xff}, 96, SCOPE_MAPPED},
    {{0x20, 0x01, 0x00, 0x00}, 32, SCOPE_MAPPED}, /* Teredo */
    {{0x20, 0x02}, 16, SCOPE_MAPPED},             /* 6to4 */
    {{0x20}, 3, SCOPE_PUBLIC},
    {{0xfc}, 7, SCOPE_PRIVATE},
    {{0xfe, 0x80}, 10, SCOPE_LINK_LOCAL},
    {{0xfe, 0xc0}, 10, SCOPE_PRIVATE},
    {{0}, 0, SCOPE_RESERVED},
};

/* On a network with no IPv4, every IPv4 host is reached at its address behind this prefix. */
static const struct range nat64 = {{0x00, 0x64, 0xff, 0x9b}, 96, SCOPE_MAPPED};

int address_parse(const char *host, uint16_t port, union address *ret)
{
    union address v4 = {.v4 = {.sin_family = AF_INET, .sin_port = htons(port)}};
    union address v6 = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (inet_pton(AF_INET, host, &v4.v4.sin_addr) == 1)
        *ret = v4;
    else if (inet_pton(AF_INET6, host, &v6.v6.sin6_addr) == 1)
        *ret = v6;
    else
        return -EINVAL;
    return 0;
}

static bool is_ipv4(const union address *address)
{
    return address->any.sa_family == AF_INET;
}

static const uint8_t *address_bytes(const union address *address)
{
    return is_ipv4(address) ? (const uint8_t *)&address->v4.sin_addr : address->v6.sin6_addr.s6_addr;
}

struct endpoint address_to_endpoint(const union address *address)
{
    struct endpoint endpoint = {
        .is_address = true,
        .port = ntohs(is_ipv4(address) ? address->v4.sin_port : address->v6.sin6_port),
    };
    inet_ntop(address->any.sa_family, address_bytes(address), endpoint.host, sizeof(endpoint.host));
    return endpoint;
}

socklen_t address_size(const union address *address)
{
    return is_ipv4(address) ? sizeof(address->v4) : sizeof(address->v6);
}

static bool has_prefix(const uint8_t *bytes, const uint8_t *prefix, unsigned bits)
{
    size_t whole = bits / 8;
    return memcmp(bytes, prefix, whole) == 0 &&
           (bits % 8 == 0 || (bytes[whole] ^ prefix[whole]) >> (8 - bits % 8) == 0);
}

bool address_is_in(const union address *address, const union address *network, unsigned bits)
{
    return address->any.sa_family == network->any.sa_family && bits <= (is_ipv4(address) ? 32U : 128U) &&
           has_prefix(address_bytes(address), address_bytes(network), bits);
}

static enum address_scope scope_in(const struct range *range, const uint8_t *bytes)
{
    while (!has_prefix(bytes, range->prefix, range->bits))
        range++;
    return range->scope;
}

enum address_scope address_scope_of(const union address *address)
{
    const uint8_t *bytes = address_bytes(address);
    if (is_ipv4(address))
        return scope_in(ipv4_ranges, bytes);
    if (has_prefix(bytes, nat64.prefix, nat64.bits))
        return scope_in(ipv4_ranges, bytes + nat64.bits / 8) == SCOPE_PUBLIC ? SCOPE_PUBLIC : nat64.scope;
    return scope_in(ipv6_ranges, bytes);
}

bool address_is_allowed(const union address *address, const struct strv *rules)
{
    struct endpoint endpoint = address_to_endpoint(address);
    return address_scope_of(address) == SCOPE_PUBLIC || host_rules_allow(rules, &endpoint);
}
