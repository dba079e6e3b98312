/* Gives a workspace another policy. */
#pragma once

#include "daemon/core/workspace.h"

int workspace_set_policy(struct workspace *workspace, struct json_object *request, struct error *err);
