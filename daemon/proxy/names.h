/* The addresses that stand for names inside a session: one of 198.18.0.0/15, which is never routed (RFC 2544), for each
 * allowed name that has been looked up. Safe from several threads at once. */
#pragma once

#include <pthread.h>

#include "daemon/proxy/address.h"

#define LIMIT_NAMES 16384 /* at once; the oldest then loses its address */

/* With only its lock initialised, it is empty. */
struct names {
    pthread_mutex_t lock;
    struct strv items;
    size_t added;
};

struct in_addr names_address_of(struct names *names, const char *name);
/* Replaces the address in `target` by the name that it stands for. False if it stands for none. */
bool names_restore(struct names *names, struct endpoint *target);
