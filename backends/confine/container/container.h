/* Backend container: podman or docker, run as the caller, starts the policy's image over the workspace's masked copy.
 * An inner init (inner.h) is the container's first process, so the container ends, and is removed, with the run. */
#pragma once

#include "backends/confine/sandbox.h"

extern const struct backend backend_container;
