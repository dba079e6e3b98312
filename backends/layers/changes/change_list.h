/* Changes as people see them: added, modified, deleted and renamed paths, in order. A list borrows from its trees.
 * Runs as the caller. */
#pragma once

#include "backends/layers/tree.h"
#include "protocol/policy/glob.h"

enum change_op {
    CHANGE_ADDED,
    CHANGE_MODIFIED,
    CHANGE_DELETED,
    CHANGE_RENAMED,
    CHANGE_OP_COUNT,
};

struct change {
    struct item new; /* comes first, for path_table_find() */
    struct item old; /* differs from `new` for a rename, and in a run's changes */
    const struct tree *tree;
    enum change_op op;
    bool sensitive; /* see judge.h, also for the next */
    bool ignored;
    bool is_sensitive_by_ref; /* and for no other reason: see git_review.h */
    /* The side that is absent has a zero node, and the same path as the other. */
    const struct node *before;
    const struct node *after;
    const char *conflict; /* why it cannot be applied, once that was checked; belongs to the plan */
};

/* The side that exists; the new one if both do. */
static inline const struct node *change_node(const struct change *change)
{
    return node_exists(change->after) ? change->after : change->before;
}

static inline bool change_is_in_git(const struct change *change)
{
    return tree_git_path(change->tree, change->new.path) || tree_git_path(change->tree, change->old.path);
}

/* Whether it is shown as what it means: see git_review.h. */
static inline bool change_is_git_state(const struct change *change)
{
    return git_is_state(tree_git_path(change->tree, change->new.path)) &&
           git_is_state(tree_git_path(change->tree, change->old.path));
}

/* Sorted by tree, then by the new path. */
struct change_list {
    struct change *items;
    size_t count;
    size_t capacity;
};

struct summary {
    int64_t ops[CHANGE_OP_COUNT];
    int64_t files; /* all but directories */
};

/* The next three add one tree's changes, renames found. What a mask withholds is left out. */
void change_list_add_pending(struct change_list *list, const struct tree *tree);
/* What changed since the top layer had the index `earlier`. `masked` gets the masked paths that were written. */
void change_list_add_since(struct change_list *list, const struct tree *tree, struct layer *earlier,
                           struct strv *masked);
/* Turns pairs of a deletion and an addition from position `first` on into renames. */
void change_list_find_renames(struct change_list *list, size_t first);

/* The first directory that the scan did not enter, so that its content is unknown; or NULL. */
const char *change_list_find_too_deep(const struct change_list *list);

/* Adds the changes that a mask keeps from the host. */
void change_list_add_withheld(struct change_list *list, const struct tree *tree);
/* Adds what leads from the base of the item's entry to its staged side. */
void change_list_add_item(struct change_list *list, const struct tree *tree, struct item item);
/* Drops the changes whose `tree` was set to NULL. */
void change_list_compact(struct change_list *list);
/* Writes what the changes lead to, or with `is_before` what they were made from. `directory` is absolute, and must be
 * empty or not exist yet. It may not lie in `forbidden`, which is canonical. */
int change_list_export(const struct change_list *list, bool is_before, const char *directory, const char *forbidden,
                       const struct progress *progress, struct error *err);
/* Changes when any pending change does. A new string of 32 hexadecimal digits. */
char *change_list_revision(const struct change_list *list);
void summary_count(struct summary *summary, const struct change *change);
struct summary change_list_summary(const struct change_list *list);
int64_t change_list_count_sensitive(const struct change_list *list);
void change_list_free(struct change_list *list);
#define cleanup_change_list CLEANUP(change_list_free)

/* Globs. Zero-initialised selects everything. */
struct change_filter {
    struct strv include;
    struct strv exclude;
    struct strv required; /* each must match some change */
    bool drops_ignored;
};

void change_filter_free(struct change_filter *filter);
#define cleanup_change_filter CLEANUP(change_filter_free)

/* Keeps the changes that `include` matches (all, if it is empty) and `exclude` does not. A rename goes by either of
 * its paths; a path in a linked git directory counts as lying under ".git/". */
int change_list_select(struct change_list *list, const struct change_filter *filter, struct error *err);

/* Reads one side of a change. Before a pending one is the saved base, else the origin's file as it is now. */
int change_read(const struct change *change, bool is_before, size_t limit, struct buffer *out);
