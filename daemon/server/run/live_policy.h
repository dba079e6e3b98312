/* Puts a workspace under another policy while processes live in it. */
#pragma once

#include "daemon/server/workspace/workspace.h"

/* As workspace_set_policy(), and live processes are put under it too, as far as that can be done
 * (daemon/server/workspace/policy_compare.h). Those that it would still leave too much are ended, which sets `ended` in
 * `out`. Waits. */
int workspace_impose_policy(struct workspace *workspace, struct json_object *request, struct json_object *out,
                            struct error *err);
