/* Gives a workspace another policy. Every call here waits. */
#pragma once

#include "daemon/server/workspace/workspace.h"

/* For what starts from now on. Live processes are left exactly as they are, and a run that cannot share their session
 * gets ERROR_BUSY. This is what a policy does that only comes along with another request. */
int workspace_set_policy(struct workspace *workspace, struct json_object *request, struct error *err);

/* The same, and for live processes too. They are put under it as far as that can be done
 * (daemon/server/workspace/policy_compare.h), and those that it would still leave too much are ended. Sets `ended` in
 * `out`.
 */
int workspace_impose_policy(struct workspace *workspace, struct json_object *request, struct json_object *out,
                            struct error *err);
