/* Hosts as a policy and a proxy request name them, and the entries of `network.allow`. Pure: nothing is resolved. */
#pragma once

#include <stdint.h>

#include "protocol/base/strv.h"

#define HOST_NAME_BYTES 253

/* One spelling for each host: a name in lower case with no last dot, or an address as inet_ntop(3) prints it. */
struct endpoint {
    char host[HOST_NAME_BYTES + 1];
    bool is_address;
    uint16_t port; /* 0 when none was given */
};

/* "name", "1.2.3.4", "::1" or "[::1]", the unambiguous ones with an optional ":port". Returns -EINVAL for the rest,
 * which includes the short, octal and hexadecimal forms of an address. */
int endpoint_parse(const char *text, size_t size, struct endpoint *ret);
/* The text that parses to `endpoint`, as a new string. */
char *endpoint_format(const struct endpoint *endpoint);

struct host_rule {
    struct endpoint endpoint; /* port 0 is any port */
    bool subdomains;          /* "*.name": every name beneath it, but not the name itself */
};

int host_rule_parse(const char *text, struct host_rule *ret);
char *host_rule_format(const struct host_rule *rule);
/* Whether one of `rules` allows all that the rule `wanted` does. Malformed rules allow nothing. */
bool host_rules_cover(const struct strv *rules, const char *wanted);
bool host_rules_allow(const struct strv *rules, const struct endpoint *target);
/* Whether they allow some port of it. */
bool host_rules_name(const struct strv *rules, const struct endpoint *host);
