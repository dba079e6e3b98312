/* The view as a Landlock ruleset, for a sandbox that has a root of its own. It is a second barrier to writes, and the
 * only one to a socket that the host binds in a read-only path while the command runs. Runs as the caller. */
#pragma once

#include "backends/confine/sandbox.h"

/* In the finished root. Leaves `ruleset_fd` negative on a kernel that cannot do this. `home_is_bound` says that the
 * borrowed entries are the host's own directories, and not overlays, through which no socket can be reached. */
int root_ruleset_write(struct sandbox *sandbox, bool home_is_bound, struct error *err);
/* In the command's process. Does nothing for a ruleset that was not written. */
int root_ruleset_enforce(const struct sandbox *sandbox, struct error *err);
