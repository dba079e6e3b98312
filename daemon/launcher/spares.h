/* Inits of backend `native` that have built all they can without a plan. Each is made for one caller, after that
 * caller's last run, serves one run, and ends when its socket closes. */
#pragma once

#include "backends/confine/plan.h"
#include "backends/sys/message.h"

#define LIMIT_SPARE_CALLERS 4
#define SPARES_PER_CALLER 2

struct launcher;

struct spare_pool {
    struct plan model;              /* only the credentials and the store; no store marks a free pool */
    int sockets[SPARES_PER_CALLER]; /* the oldest first */
    size_t count;
    int64_t used_ms;
    int64_t refill_at_ms;
};

struct spares {
    struct spare_pool pools[LIMIT_SPARE_CALLERS];
};

/* Gives the request to a spare if one fits, and either way notes the demand. */
bool spares_serve(struct spares *spares, const struct plan *plan, const struct message *request);
/* Makes one spare that is due and drops idle ones. `lull` says that a run has just ended, which is the best time.
 * Returns when to call again, or INT64_MAX. */
int64_t spares_tend(struct launcher *launcher, bool lull);
/* For when their copy of the host's mounts is out of date. */
void spares_discard(struct spares *spares);
