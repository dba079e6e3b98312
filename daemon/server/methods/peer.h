/* Whether a new connection may be served, and how it is told that it may not. */
#pragma once

#include "protocol/wire/credentials.h"
#include "protocol/wire/gate_messages.h"

/* `admittance` is what the gate found. `out` must be freed even after a failure. */
int peer_admit(int fd, enum admittance admittance, struct credentials *out, struct error *err);
/* Sends the error and takes `fd`. */
void peer_turn_away(int fd, const struct error *err);
