/* The private loopback of a sandbox that has a network namespace, and the ways in and out of it. */
#pragma once

#include "backends/confine/sandbox.h"

/* For a namespace that init has just made, while it has capabilities there. Also opens ready.resolver_fd. */
int loopback_bring_up(struct sandbox *sandbox, struct error *err);
/* Opens the sandbox's door, and the session's dial channel, resolver and proxy. Adds the proxy variables to plan.env.
 * A sandbox that joins sets sandbox->dial_fd first, and gets none of what the session has already. */
int loopback_open_doors(struct sandbox *sandbox, struct error *err);
