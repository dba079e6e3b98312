/* Backend host: no confinement. The command still runs as the caller, in the workspace, and its whole tree ends with
 * it. */
#pragma once

#include "backends/confine/sandbox.h"

extern const struct backend backend_host;
