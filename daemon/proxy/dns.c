#include "daemon/proxy/dns.h"

#include <arpa/nameser.h>
#include <resolv.h>
#include <string.h>

#define TTL_SECONDS 10

bool dns_query_parse(const uint8_t *data, size_t size, struct dns_query *ret)
{
    HEADER header;
    if (size < sizeof(header))
        return false;
    memcpy(&header, data, sizeof(header));
    if (header.qr || header.opcode != ns_o_query || ntohs(header.qdcount) != 1)
        return false;
    char name[NS_MAXDNAME];
    int name_size = dn_expand(data, data + size, data + sizeof(header), name, sizeof(name));
    if (name_size < 0 || size < sizeof(header) + (size_t)name_size + NS_QFIXEDSZ)
        return false;

    const uint8_t *type = data + sizeof(header) + name_size;
    *ret = (struct dns_query){.type = (uint16_t)(type[0] << 8 | type[1]),
                              .size = sizeof(header) + (size_t)name_size + NS_QFIXEDSZ};
    if (endpoint_parse(name, strlen(name), &ret->name) < 0 || ret->name.is_address || name[0] == '-' || ret->name.port)
        ret->name = (struct endpoint){0};
    return true;
}

void dns_answer_write(const uint8_t *data, const struct dns_query *query, const struct in_addr *address,
                      struct buffer *out)
{
    HEADER asked;
    memcpy(&asked, data, sizeof(asked));
    bool has_record = address && query->type == ns_t_a;
    const HEADER header = {.id = asked.id,
                           .qr = 1,
                           .aa = 1,
                           .rd = asked.rd,
                           .ra = 1,
                           .rcode = address ? ns_r_noerror : ns_r_nxdomain,
                           .qdcount = htons(1),
                           .ancount = htons(has_record)};
    buffer_append(out, &header, sizeof(header));
    buffer_append(out, data + sizeof(header), query->size - sizeof(header));
    if (!has_record)
        return;
    /* The name is a pointer to the question's. */
    const uint8_t record[] = {NS_CMPRSFLGS, sizeof(header), 0, ns_t_a, 0, ns_c_in, 0, 0, 0, TTL_SECONDS, 0,
                              NS_INADDRSZ};
    buffer_append(out, record, sizeof(record));
    buffer_append(out, address, sizeof(*address));
}
