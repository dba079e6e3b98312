#include "daemon/proxy/hosts_file.h"

#include <netdb.h>
#include <pthread.h>
#include <string.h>
#include <strings.h>

/* The C library has one place in the file for the whole process. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static const struct hostent *next_entry(struct in_addr *ret_address)
{
    const struct hostent *entry = gethostent();
    while (entry && entry->h_addrtype != AF_INET)
        entry = gethostent();
    if (entry)
        memcpy(ret_address, entry->h_addr_list[0], sizeof(*ret_address));
    return entry;
}

void hosts_file_names_of(const union address *address, struct strv *out)
{
    HOLD(&lock);
    struct in_addr listed;
    for (const struct hostent *entry; address->any.sa_family == AF_INET && (entry = next_entry(&listed));) {
        if (listed.s_addr != address->v4.sin_addr.s_addr || out->count >= LIMIT_NAMES_OF_ADDRESS)
            continue;
        strv_add(out, entry->h_name);
        for (char **alias = entry->h_aliases; *alias && out->count < LIMIT_NAMES_OF_ADDRESS; alias++)
            strv_add(out, *alias);
    }
    endhostent();
}

bool hosts_file_address_of(const struct endpoint *name, union address *ret)
{
    HOLD(&lock);
    *ret = (union address){.v4 = {AF_INET, htons(name->port)}};
    bool found = false;
    for (const struct hostent *entry; !found && (entry = next_entry(&ret->v4.sin_addr));) {
        found = strcasecmp(entry->h_name, name->host) == 0;
        for (char **alias = entry->h_aliases; *alias; alias++)
            found |= strcasecmp(*alias, name->host) == 0;
    }
    endhostent();
    return found;
}
