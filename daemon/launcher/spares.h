/* Inits of backend `native` that have built all they can without a plan. Each is made for one caller, from that
 * caller's first run on, serves one run, and ends when its socket closes. */
#pragma once

#include <poll.h>

#include "backends/confine/plan.h"
#include "backends/sys/message.h"

#define LIMIT_SPARE_CALLERS 4
#define SPARES_PER_CALLER 2

struct launcher;

struct spare_pool {
    struct plan model; /* only the credentials and the store; without a store the pool is free */
    int breeder_fd;    /* or -1 */
    bool breeder_ready;
    int sockets[SPARES_PER_CALLER]; /* the oldest first */
    size_t count;
    int running_fd; /* the socket of the spare that was taken last, until it ends; or -1 */
    int64_t used_ms;
    int64_t refill_at_ms;
};

struct spares {
    struct spare_pool pools[LIMIT_SPARE_CALLERS];
};

/* Gives the request to a spare if it can have one, and either way notes the demand. */
bool spares_serve(struct spares *spares, const struct plan *plan, const struct message *request);
/* Fills LIMIT_SPARE_CALLERS entries, and returns when spares_tend() is due, or INT64_MAX. */
int64_t spares_watch(const struct spares *spares, struct pollfd *fds);
/* With those entries, after the poll: makes the spares that are due, and drops idle pools. */
void spares_tend(struct launcher *launcher, const struct pollfd *fds);
/* For when their copy of the host's mounts is out of date. */
void spares_discard(struct spares *spares);
