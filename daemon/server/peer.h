/* Who is at the other end of a new connection, and whether they may be served at all. */
#pragma once

#include "protocol/wire/credentials.h"

/* `out` must be freed even after a failure. */
int peer_identify(int fd, struct credentials *out, struct error *err);
/* Sends the error and takes `fd`. */
void peer_turn_away(int fd, const struct error *err);
