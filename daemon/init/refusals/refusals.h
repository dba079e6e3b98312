/* Collects what the sandbox has kept from its command (protocol/wire/refusal.h), from the calls that the filter holds.
 * Safe from several threads at once. Runs as the caller. */
#pragma once

#include "backends/confine/sandbox.h"
#include "protocol/wire/refusal.h"

/* Copies it, unless it is there already or the limit is reached. */
void refusals_add(const struct refusal *refusal);
/* Forgets those so far. */
void refusals_clear(void);
/* At the end of a command: sends EVENT_REFUSALS if there are any, and forgets them. */
void refusals_send(const struct sandbox *sandbox);
/* Notes a call that is held only to be refused. Returns the answer. */
long refusals_refuse_call(const struct held_call *held);
