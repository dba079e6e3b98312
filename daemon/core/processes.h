/* The live processes of a workspace: listing them, naming them in a refusal, and ending them. Every call here waits,
 * and none may be made with the workspace's lock held. */
#pragma once

#include "daemon/core/workspace.h"

/* Sets `processes` and `processes_omitted` in `out`. */
void workspace_list_processes(struct workspace *workspace, struct json_object *out);
/* ERROR_BUSY, for the processes of the runs and shells with these ids. `details` may be NULL. */
int workspace_refuse_busy(struct workspace *workspace, const struct strv *ids, bool for_policy,
                          struct json_object *details, struct error *err);
/* Cancels its runs, ends its shells' sandboxes and its background jobs, and returns once all those are gone. What
 * begins meanwhile is left alone. */
void workspace_stop(struct workspace *workspace);
