/* A masked file that git tracks would look deleted or modified inside, and `git commit -a` would commit that. So the
 * workspace gets an index in which such files are marked assume-unchanged. A difference in those marks is no change,
 * and they never reach the host. An index that cannot be read is left alone. Runs as the caller. */
#pragma once

#include "backends/git/index.h"
#include "protocol/wire/mask_set.h"

/* Writes a marked copy of each of the set's indexes from `from_fd` to the same path in `to_fd`, whose directories must
 * exist. The two may be one tree, a copy of the source. mask_layer_build() does this for its layer. */
int git_quiet_mark(const struct mask_set *set, int from_fd, int to_fd, struct error *err);

/* Returns true with the marked content of one of the set's indexes, if that differs from the source's. */
bool git_quiet_read_marked(const struct mask_set *set, int source_fd, const char *path, struct buffer *out);

/* Marks an index that is to be the workspace's at `path`. Returns whether that changed it. */
bool git_quiet_mark_entries(const struct mask_set *set, const char *path, struct index_file *index);
