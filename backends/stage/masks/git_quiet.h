/* A masked file that git tracks would look deleted or modified inside, and `git commit -a` would commit that. So the
 * workspace gets an index in which such files are marked assume-unchanged, and apply takes the marks off again. A
 * difference in those marks alone must not count as a change. Runs as the caller. */
#pragma once

#include "backends/stage/masks/mask_set.h"

/* `tree_fd` is a mask layer or a copy of the source; an index that it lacks is copied from the source first. `set`
 * must come straight from mask_index_get(). Does nothing unless a tracked file is masked. */
int git_quiet_mark(const struct mask_set *set, int source_fd, int tree_fd, struct error *err);

/* `name` in `dir_fd` is about to replace the source's `path`. If it is a git index, takes off the marks that the
 * source's own does not have; this replaces the file. Anything else is left alone. */
int git_quiet_unmark(int source_fd, const char *path, int dir_fd, const char *name, struct error *err);
