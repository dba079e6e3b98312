/* Tells whether a workspace's processes have run since they were last looked at. Those that have not have written
 * nothing, so its files need not be measured again. */
#pragma once

#include "daemon/server/workspace/workspace.h"

/* `fingerprint` is the caller's, and starts at 0. Errs towards true. Does not wait. */
bool workspace_has_run(const struct workspace *workspace, uint64_t *fingerprint);
