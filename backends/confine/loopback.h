/* The private loopback of a sandbox that has a network namespace, and the two ways in and out of it. */
#pragma once

#include "backends/confine/sandbox.h"

/* Needs CAP_NET_ADMIN. */
int loopback_bring_up(struct error *err);
/* Opens ready.proxy_fd and ready.dial_fd as the plan asks, and adds the proxy variables to plan.env. A sandbox that
 * joins sets sandbox->dial_fd first, and gets neither descriptor if the session has it already. */
int loopback_open_doors(struct sandbox *sandbox, struct error *err);
