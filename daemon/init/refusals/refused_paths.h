/* Tells, from the view and the masks, whether the path in a held call (backends/confine/path_calls.h) is one that the
 * sandbox keeps from the command. It only looks: the call goes on as it is. Runs as the caller, inside the sandbox. */
#pragma once

#include "backends/confine/sandbox.h"
#include "protocol/wire/refusal.h"

/* Adds to daemon/init/refusals/refusals.h. Returns false for a call that names no path. */
bool refused_paths_note(const struct held_call *held);
/* False if the command has since made the path, or its directory, by itself: it was then only absent. */
bool refused_path_stands(const struct sandbox *sandbox, const struct refusal *refusal);
