/* Merges two indexes that were made from a third, entry by entry. Where both staged a text file, its lines are merged
 * too. Runs as the caller. */
#pragma once

#include "backends/git/index.h"
#include "backends/git/objects.h"

struct index_merge {
    struct object_store *store;
    /* A sparse directory in these may be spelled out. */
    struct index_file *base;
    struct index_file *ours;
    struct index_file *theirs;
    const struct strv *left_out; /* sorted paths at which ours counts as unchanged; may be NULL */
    bool leaves_unmerged;        /* a conflict gets git's stages 1 to 3; otherwise it gets our entry */

    /* The result. Its marks of assume-unchanged are theirs. */
    struct index_file merged;
    struct git_writes objects;
    struct strv conflicts;
};

/* Fails only if a sparse directory's tree cannot be read. */
int index_merge_run(struct index_merge *merge);
void index_merge_free(struct index_merge *merge);
#define cleanup_index_merge CLEANUP(index_merge_free)

/* Adds the paths at which the two stage different things, sorted. */
int index_list_differences(struct object_store *store, struct index_file *a, struct index_file *b, struct strv *out);
