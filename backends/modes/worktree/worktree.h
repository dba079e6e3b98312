/* Mode worktree: a clean checkout of HEAD or of a named branch, with a git directory of its own.
 *
 * Unlike `git worktree add`, it registers nothing in the source and shares no refs with it. Commits are therefore
 * pending changes like any others, and removing the workspace leaves no trace. */
#pragma once

#include "backends/modes/mode.h"

extern const struct stage_mode_ops worktree_mode;
