/* A masked file that git tracks would look deleted or modified inside, and `git commit -a` would commit that. So the
 * workspace gets an index in which such files are marked assume-unchanged, and apply takes the marks off again. A
 * difference in those marks alone must not count as a change. An index that cannot be read is left alone. Runs as the
 * caller. */
#pragma once

#include "protocol/wire/mask_set.h"

/* Writes a marked copy of each of the set's indexes from `from_fd` to the same path in `to_fd`, whose directories must
 * exist. The two may be one tree, a copy of the source. mask_layer_build() does this for its layer. */
int git_quiet_mark(const struct mask_set *set, int from_fd, int to_fd, struct error *err);

/* Returns true with the marked content of one of the set's indexes, if that differs from the source's. */
bool git_quiet_read_marked(const struct mask_set *set, int source_fd, const char *path, struct buffer *out);

/* `name` in `dir_fd` is about to replace the source's `path`. If it is a git index, takes off the marks that the
 * source's own does not have; this replaces the file, and syncs it. Anything else is left alone. */
int git_quiet_unmark(int source_fd, const char *path, int dir_fd, const char *name);
