/* Lets later runs of a workspace share the sandbox that bubblewrap built for the first: one upper layer must never be
 * mounted twice. They enter its namespaces as the caller, and make pid, IPC and mount namespaces of their own there. */
#pragma once

#include "backends/confine/init/sandbox.h"

/* In the inner init: fills ready.session. */
int bwrap_session_offer(struct sandbox *sandbox, struct error *err);
/* In an init that is the caller. Returns in a child of it, which is pid 1 of the new sandbox and has no capabilities.
 */
int bwrap_session_join(struct sandbox *sandbox, struct error *err);
