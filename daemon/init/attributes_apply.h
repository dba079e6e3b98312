/* Gives the command's process its caller's attributes (protocol/wire/attributes.h). Runs as the caller, in that
 * process, when it is confined and under the policy's limits. */
#pragma once

#include "protocol/wire/plan.h"

/* No hard limit rises and the niceness never falls, even for root, who could do both. */
void attributes_apply(const struct plan *plan);
