/* Inits of backend `native` that have built all they can without a plan. They are made for one set of the user's
 * groups, from its first run on. Each serves one run, and ends when its socket closes. */
#pragma once

#include "protocol/wire/message.h"
#include "protocol/wire/plan.h"

#define LIMIT_BLANKS 2

struct launcher;

struct blanks {
    struct plan model; /* only the credentials and the store; without a store, the rest means nothing */
    int zygote_fd;     /* or -1 */
    bool zygote_ready;
    int sockets[LIMIT_BLANKS]; /* the oldest first */
    size_t count;
    int running_fd; /* the socket of the blank that was taken last, until it ends; or -1 */
    int64_t used_ms;
    int64_t refill_at_ms;
};

/* Gives the request to a blank if it can have one, and either way notes the demand. */
bool blanks_serve(struct blanks *blanks, const struct plan *plan, const struct message *request);
/* Sets the descriptor to poll, and returns when blanks_tend() is due, or NEVER. */
int64_t blanks_watch(const struct blanks *blanks, int *ret_fd);
/* After that poll: makes the blanks that are due, or drops idle ones. */
void blanks_tend(struct launcher *launcher, bool has_news);
/* For when their copy of the host's mounts is out of date. */
void blanks_discard(struct blanks *blanks);
