/* Gives chown(2) the host's answer in a user namespace, where the kernel says EINVAL for every id that is not mapped.
 * Programs forgive only EPERM, and one of the caller's own groups is noted for the apply. A call whose ids are all
 * mapped is handed back to the kernel. This is a convenience and checks nothing. */
#pragma once

#include "backends/confine/sandbox.h"

call_handler owner_calls_answer;

/* Whether the file is in the workspace, and reaches the host only by an apply. */
bool is_workspaces_own(const struct sandbox *sandbox, int fd);
