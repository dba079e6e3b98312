/* The names that a policy makes read-only in a source, whether or not the host has such a file. A mount can protect
 * only what exists, so this is what keeps a new file of such a name from the host. Pure. */
#pragma once

#include <sys/types.h>

#include "protocol/base/error.h"
#include "protocol/policy/policy.h"

struct protection;

/* Gives NULL for a policy that makes nothing read-only. */
int protection_new(const struct policy *policy, struct protection **ret, struct error *err);
/* Whether a file of this type may not be put at `path`, which is relative to the source. `protection` may be NULL. */
bool protection_covers(const struct protection *protection, const char *path, mode_t type);
void protection_free(struct protection *protection);
