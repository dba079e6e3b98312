/* The live processes of a workspace: listing them, naming them in a refusal, and ending them. Every call here waits,
 * and none may be made with the workspace's lock held, unless it says otherwise. */
#pragma once

#include "daemon/server/workspace/sandbox.h"

/* Sets `processes` and `processes_omitted` in `out`. */
void workspace_list_processes(struct workspace *workspace, struct json_object *out);
/* The same for the runs and shells with these ids. The lock may be held. */
void workspace_list_processes_of(const struct workspace *workspace, const struct strv *ids, struct json_object *out);
/* ERROR_BUSY, for the processes of the runs and shells with these ids. `policy_key` is where their policy differs
 * from the wanted one; it and `details` may be NULL. */
int workspace_refuse_busy(struct workspace *workspace, const struct strv *ids, const char *policy_key,
                          struct json_object *details, struct error *err);
/* Cancels its runs, ends its shells' sandboxes and its background jobs, and returns once all those are gone. What
 * begins meanwhile is left alone. */
void workspace_stop(struct workspace *workspace);

/* For ending only some. With the lock held: marks a member of the session as stopping, and tells its init. Its owner
 * learns of it from `workspace->changed`. Does not wait. */
void sandbox_ask_to_stop(struct sandbox *member);
/* Returns once the members that are stopping, and the runs that are, have gone. */
void workspace_await_stopped(struct workspace *workspace);
