/* What the probe tries. Each changes the process for good, and may exec, so each runs in a child of its own. */
#pragma once

#include "protocol/base/error.h"
#include "protocol/wire/backend.h"

/* `scratch` is a directory in the state directory. */
typedef int experiment_function(const char *scratch, struct error *err);

/* NULL for a mechanism that is only looked for. */
extern experiment_function *const experiments[MECHANISM_COUNT];
