/* Frozen layers never change, as checkpoints and forks share them. To merge some, or to take entries out, a new layer
 * is written whose files are hard links to theirs. Runs as the caller. */
#pragma once

#include "backends/layers/tree.h"

/* Changes that leave the layers: because the host has them now, or because nobody wants them. */
struct dropped {
    struct strv paths;     /* sorted */
    bool applied;          /* or given up for what the host has now */
    bool is_merged_in_git; /* what was applied to a git directory is not what the workspace has there */
};

/* Fills the empty layer `into` with the layers [first, end). When those are all of the tree's layers, it leaves out
 * what is dropped and every entry that is no change, so that the host's files show through again. */
int tree_rewrite(const struct tree *tree, size_t first, size_t end, const struct dropped *dropped, struct layer *into,
                 struct error *err);
/* Whether the workspace needs the entry for its own sake. `dropped` may be NULL. */
bool tree_keeps(const struct tree *tree, const struct item *item, const struct dropped *dropped);
/* The same for any entry strictly beneath `directory` ("" is the top). */
bool tree_keeps_any(const struct tree *tree, const char *directory, const struct dropped *dropped);

enum idle_scope {
    IDLE_STALE,      /* those that hide something new of the host's, or mirror it */
    IDLE_STALE_LIVE, /* the same under a mount that has no keeper: only files, and none that is open for writing */
    IDLE_BURDENSOME, /* before freezing: directories, git's index, and all if there are many */
};

/* Removes idle entries from the top layer, in place. Returns 1 if others remain that only tree_rewrite() can. */
int tree_drop_idle(struct tree *tree, enum idle_scope scope, struct error *err);
