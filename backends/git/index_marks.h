/* Reads and sets the assume-unchanged bit of a git index's entries, and leaves every other byte but the checksum as it
 * is. Pure. Init needs this where libgit2 is not linked, and libgit2 would drop the extensions that it does not know.
 */
#pragma once

#include <stdbool.h>

#include "protocol/base/buffer.h"

#define LIMIT_GIT_INDEX_BYTES (512L * 1024 * 1024)

/* Says whether the entry should carry the mark. */
typedef bool git_mark_rule(void *context, const char *path, bool is_marked);

/* Returns 1 when a mark changed, else 0. After -EBADMSG (not a SHA-1 index of version 2 to 4) `index` is of no use. */
int git_marks_edit(struct buffer *index, git_mark_rule *rule, void *context);

/* Appends what the entries stage: mode, stage, flags, path and id, without the mark and what git only caches. Both
 * calls give -EBADMSG too for an index that is split or sparse, whose entries do not tell everything. */
int git_index_describe(const struct buffer *index, struct buffer *out);
/* Cuts the extensions off. libgit2 reads one of them by unbounded recursion, so it must never see those of an index
 * that a command could have written. */
int git_index_strip(struct buffer *index);
