/* Finds what a policy masks in a source. The first call for a source walks it; inotify then keeps the answer
 * current, so that later calls cost nothing. Runs as the caller, on any thread. */
#pragma once

#include "protocol/wire/mask_set.h"

#define LIMIT_MASK_INDEXES 8 /* sources that one worker keeps current; each takes an inotify instance */

/* `source` is canonical. Absolute `hide` paths that lead into it are masked too: see policy_expand_home().
 * A directory that cannot be listed is hidden, and any other failure is an error.
 * Adds to `warnings`, which may be NULL, what the user should know (a secret that git tracks and so stays visible). */
int mask_index_get(const char *source, int source_fd, const struct policy *policy, struct mask_set *ret,
                   struct strv *warnings, struct error *err);
/* A path in the source that is the caller's and has one of the caller's other groups, as a new string; or NULL. The
 * change of a file's group is noticed only with the next change to its directory. */
char *mask_index_find_other_group(const char *source, int source_fd);
