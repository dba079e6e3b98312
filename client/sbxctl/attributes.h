/* What a local child would inherit from this process, as params of `execute` and `shell.open`. */
#pragma once

#include "protocol/json.h"

/* Sets `umask`, `nice` and `rlimits`. */
void attributes_inherit(struct json_object *params);
