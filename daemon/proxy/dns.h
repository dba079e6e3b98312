/* As much of DNS as the sandbox's resolver needs: one question in, at most one address out. Pure. */
#pragma once

#include <netinet/in.h>

#include "protocol/base/buffer.h"
#include "protocol/policy/host_rule.h"

#define LIMIT_DNS_QUERY_BYTES 1500

struct dns_query {
    struct endpoint name; /* its host is empty unless the name could be a host's */
    uint16_t type;
    size_t size; /* of the header and the question */
};

/* False for a message that deserves no answer. */
bool dns_query_parse(const uint8_t *data, size_t size, struct dns_query *ret);
/* With a NULL `address`, the name does not exist. With one, it has that address and no other record. */
void dns_answer_write(const uint8_t *data, const struct dns_query *query, const struct in_addr *address,
                      struct buffer *out);
