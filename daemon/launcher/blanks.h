/* Inits of backend `native` that have built all they can without a plan. Each is made for one caller, from that
 * caller's first run on, serves one run, and ends when its socket closes. */
#pragma once

#include <poll.h>

#include "protocol/wire/message.h"
#include "protocol/wire/plan.h"

#define LIMIT_BLANK_CALLERS 4
#define BLANKS_PER_CALLER 2

struct launcher;

struct blank_pool {
    struct plan model; /* only the credentials and the store; without a store the pool is free */
    int zygote_fd;     /* or -1 */
    bool zygote_ready;
    int sockets[BLANKS_PER_CALLER]; /* the oldest first */
    size_t count;
    int running_fd; /* the socket of the blank that was taken last, until it ends; or -1 */
    int64_t used_ms;
    int64_t refill_at_ms;
};

struct blanks {
    struct blank_pool pools[LIMIT_BLANK_CALLERS];
};

/* Gives the request to a blank if it can have one, and either way notes the demand. */
bool blanks_serve(struct blanks *blanks, const struct plan *plan, const struct message *request);
/* Fills LIMIT_BLANK_CALLERS entries, and returns when blanks_tend() is due, or INT64_MAX. */
int64_t blanks_watch(const struct blanks *blanks, struct pollfd *fds);
/* With those entries, after the poll: makes the blanks that are due, and drops idle pools. */
void blanks_tend(struct launcher *launcher, const struct pollfd *fds);
/* For when their copy of the host's mounts is out of date. */
void blanks_discard(struct blanks *blanks);
