/* What the server tells the gate about itself, and what it hears back (protocol/wire/gate_messages.h). The report is
 * put together from the server's counters whenever the loop is about to sleep, so no code has to announce a change. */
#pragma once

#include "daemon/server/service/service.h"

/* The gate's latest. */
extern struct standing standing;

/* Begins to report, after which the gate hands over clients. The function sets `is_in_use` and `must_stay`. */
void standing_begin(void (*describe_use)(struct server_report *report));
void standing_end(void);
/* The payload of GATE_STANDING. */
void standing_take(const struct buffer *payload);

/* Waits until the gate has answered a report of the present state. `out_latencies` may be NULL; it gets the start-up
 * times of all users' latest runs, as uint64_t microseconds. */
void standing_refresh(struct buffer *out_latencies);
