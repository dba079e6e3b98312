/* Works out an apply that makes a branch: the workspace's commits, then one of its uncommitted work. Only objects and
 * the new ref reach the host. Runs as the caller. */
#pragma once

#include "backends/git/trees.h"
#include "backends/stage/ops/review.h"

#define LIMIT_BRANCH_BYTES (512L * 1024 * 1024) /* of uncommitted files; each may have LIMIT_OBJECT_BYTES */

/* Zero-initialised is empty. */
struct branch_draft {
    struct new_branch branch; /* without a ref if there is nothing to put on it */
    enum tree_role role;      /* of the tree that has the git directory */
    struct strv objects;      /* sorted: the workspace's, in that tree */
    struct contents contents; /* of the workspace's commits */
    struct object_id tip;
    bool keeps_all; /* the work cannot be parted from other changes, and so stays pending too */
};

/* Cuts the review's changes down to those that the branch makes needless, which are then to be discarded. `message` may
 * be NULL. */
int branch_draft_make(struct review *review, const char *name, const char *message, struct branch_draft *out,
                      struct strv *warnings, struct error *err);
void branch_draft_free(struct branch_draft *draft);

/* For the files of this module. */
struct committing {
    const struct tree *source;
    struct object_store *store;
    struct object_id tip_tree;  /* of the workspace's HEAD */
    struct object_id root_tree; /* of the host's commit that its first commit lies on */
    struct index_file index;    /* the workspace's */
    int64_t index_ns;           /* when that was written */
    struct git_writes *objects;
    int64_t bytes;
};

/* branch_files.c: what a commit is to have at a path, going by the work tree. `leaf` starts as what HEAD has. */
int committing_take_file(struct committing *committing, struct git_leaf *leaf, struct error *err);
/* Whether the index has a version of the path that is neither HEAD's nor the work tree's. */
bool committing_lacks_staged(const struct committing *committing, const char *path);
