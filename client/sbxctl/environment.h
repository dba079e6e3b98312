/* The variables that go with a request. */
#pragma once

#include "protocol/json.h"

/* Sets `inherit_env` to this process's environment, for the policy to filter. */
void environment_inherit(struct json_object *params);
/* For a request that starts a process. Sets `env` from -e options: NAME=VALUE, or NAME for this process's value, if it
 * has one. Also passes on this process's attributes (attributes.h). */
void environment_set(struct json_object *params, const struct strv *settings);
