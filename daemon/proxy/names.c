#include "daemon/proxy/names.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define FIRST_ADDRESS 0xc6120001U /* 198.18.0.1 */

struct in_addr names_address_of(struct names *names, const char *name)
{
    HOLD(&names->lock);
    size_t index = 0;
    while (index < names->items.count && !string_equal(names->items.items[index], name))
        index++;
    if (index == names->items.count) {
        index = names->added++ % LIMIT_NAMES;
        if (index == names->items.count)
            strv_add(&names->items, "");
        free(names->items.items[index]);
        names->items.items[index] = xstrdup(name);
    }
    return (struct in_addr){htonl(FIRST_ADDRESS + (uint32_t)index)};
}

bool names_restore(struct names *names, struct endpoint *target)
{
    struct in_addr address;
    if (inet_pton(AF_INET, target->host, &address) != 1)
        return false;
    HOLD(&names->lock);
    uint32_t index = ntohl(address.s_addr) - FIRST_ADDRESS;
    if (index >= names->items.count)
        return false;
    snprintf(target->host, sizeof(target->host), "%s", names->items.items[index]);
    target->is_address = false;
    return true;
}
