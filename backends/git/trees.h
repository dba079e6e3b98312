/* Git's trees: comparing two, looking into one, and making one from another. An id of none is the empty tree. Errors
 * are those of objects.h, -ELOOP for a tree that is nested too deeply, and -E2BIG for one that is too large. */
#pragma once

#include "backends/git/objects.h"

#define GIT_MODE_TREE 0040000
#define GIT_MODE_SUBMODULE 0160000

/* What a tree has at a path. */
struct git_leaf {
    const char *path;
    unsigned mode; /* 0 for nothing */
    struct object_id id;
};

/* Stops the comparison with a negative result. */
typedef int tree_difference_fn(void *context, const struct git_leaf *old, const struct git_leaf *new);

/* Visits the files, links and submodules that differ. */
int trees_compare(struct object_store *store, const struct object_id *old, const struct object_id *new,
                  tree_difference_fn *visit, void *context);
/* Finds `path`, or else the submodule that it lies in. */
int trees_find(struct object_store *store, const struct object_id *root, const char *path, struct git_leaf *ret);
/* Adds to `out` the trees of `root` with the sorted `edits` made. */
int trees_edit(struct object_store *store, const struct object_id *root, const struct git_leaf *edits, size_t count,
               struct git_writes *out, struct object_id *ret);
