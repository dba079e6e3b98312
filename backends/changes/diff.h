/* One pending change as part of a patch that `git apply` accepts. Hunks and binary deltas come from libgit2; the
 * headers are ours, since libgit2 knows the modes and names only of what is in a repository. Runs as the caller. */
#pragma once

#include "backends/changes/change_list.h"

/* A larger file is named in the patch, but its content is left out. */
#define LIMIT_DIFF_FILE_BYTES (128L * 1024 * 1024)

/* Appends nothing for what git cannot express: directories, FIFOs, mode bits other than the owner's x. Git refuses to
 * apply anything inside a git directory, so such a change is written as comments. Sets `*incomplete` if content had to
 * be left out. */
int change_diff(const struct change *change, struct buffer *out, bool *incomplete, struct error *err);
