/* Backend bwrap: the installed bubblewrap builds the sandbox, as the caller, and an inner init (inner.h) runs in it. */
#pragma once

#include "backends/confine/sandbox.h"

extern const struct backend backend_bwrap;
