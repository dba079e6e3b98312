/* Changes in the order in which people need them: conflicts, sensitive changes, then the rest by path, with .git,
 * large directories and ignored ones folded into one row each. Conflicts and sensitive changes are never folded. */
#pragma once

#include "protocol/json.h"

enum change_op {
    OP_ADDED,
    OP_MODIFIED,
    OP_DELETED,
    OP_RENAMED,
    OP_COUNT,
};

struct change {
    char *path;     /* as globs match it: what lies in a linked git directory is under .git/ */
    char *old_path; /* of a rename */
    char *root;     /* that git directory */
    char *conflict; /* the reason */
    enum change_op op;
    bool is_directory;
    bool sensitive;
    bool ignored;
    /* For review. */
    bool is_git_state; /* one of the files that hold git's commits, refs and index, which share one row */
    bool selected;
    bool *hunks; /* which are selected, if only some are; else NULL */
    size_t hunk_count;
    /* A stand-in for a directory whose changes were not fetched. Borrowed from the result. */
    struct json_object *group;
};

struct change_table {
    struct change *items;
    size_t count;
    size_t capacity;
};

/* One change, git's state, or with `fold_length` the consecutive changes within the directory that so many bytes of
 * path name. */
struct row {
    size_t first;
    size_t count;
    size_t fold_length;
};

struct rows {
    struct row *items;
    size_t count;
    size_t capacity;
};

/* A path of one of the protocol's changes, in the form of `change.path`, as a new string. */
char *change_path_from_json(struct json_object *item, const char *key);
/* Adds an array of the protocol's changes, or of its conflicts. */
void change_table_add(struct change_table *list, struct json_object *changes);
/* Adds one of the protocol's groups, which stands for all the ordinary changes in its directory. */
void change_table_add_group(struct change_table *list, struct json_object *group);
/* Sorts, and drops repeats and what a group stands for. */
void change_table_sort(struct change_table *list);
void change_table_free(struct change_table *list);

static inline bool change_needs_attention(const struct change *change)
{
    return change->conflict || change->sensitive;
}

bool change_lies_in_git(const struct change *change);

/* Orders paths so that a directory comes directly before its content. */
int change_compare_paths(const struct change *a, const struct change *b);

/* Appends a row for one change. Git's state must be added whole and in order, and gets one row. */
void rows_add(struct rows *rows, const struct change_table *list, size_t index);
/* Appends the rows of a sorted list. A directory is folded if it would take more than `limit` rows; with SIZE_MAX
 * nothing is. */
void rows_fold(struct rows *rows, const struct change_table *list, size_t limit);
/* Appends the rows that a folded row opens into. */
void rows_unfold(struct rows *rows, const struct change_table *list, struct row folded, size_t limit);
void rows_free(struct rows *rows);
