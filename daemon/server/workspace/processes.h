/* The live processes of a workspace: listing them, and naming them in a refusal. Every call here waits,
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
