/* Ending what lives in a workspace. These wait, and the lock must not be held, unless they say otherwise. */
#pragma once

#include "daemon/server/workspace/sandbox.h"

/* Cancels its runs, ends its shells' sandboxes and its background jobs, and returns once all those are gone. What
 * begins meanwhile is left alone. */
void workspace_stop(struct workspace *workspace);

/* For ending only some. With the lock held: marks a member of the session as stopping, and tells its init. Its owner
 * learns of it from `workspace->changed`. Does not wait. */
void sandbox_ask_to_stop(struct sandbox *member);
/* Returns once the members that are stopping, and the runs that are, have gone. */
void workspace_await_stopped(struct workspace *workspace);
