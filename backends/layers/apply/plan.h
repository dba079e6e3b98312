/* Compares chosen changes with the host as it is now, and works out what an apply would do to each path: write it,
 * merge it, leave it, or stop at a conflict. Reads only. Runs as the caller. */
#pragma once

#include "backends/layers/fs/progress.h"
#include "backends/layers/tree.h"

struct action {
    /* Comes first, for path_table_find(). Its `entry` is NULL for a path that only comes with another: a lost parent, a
     * newcomer, a stray log. */
    struct item item;
    struct node host;
    struct node wanted;
    const char *conflict; /* with `force`, the action is carried out all the same */
    bool skipped;         /* the host stays as it is */
    bool inside;          /* in a directory that is made or removed as a whole */
    bool locked;          /* the conflict is that a host program has locked the file */
    bool in_database;     /* a member of a unit: see database.h */
    bool merged;
    struct buffer content; /* of that merge */
    char *place;           /* during an apply, where the new file is built; NULL if none is */
    uint64_t fingerprint;  /* of a directory that is removed */
};

/* Sorted by path. */
struct plan_of_tree {
    const struct tree *tree;
    struct action *actions;
    size_t count;
    size_t capacity;
    struct strv texts;     /* the paths of the actions without an entry, and the reasons that name a program */
    struct strv databases; /* the members of each changed unit, DATABASE_MEMBER_COUNT at a time */
    struct layer *origin;  /* those of them that only a snapshot holds, or NULL */
    bool keeps_objects;    /* git objects that the workspace pruned stay, as the host's history has moved on */
};

int plan_make(const struct tree *tree, const struct strv *paths, const struct progress *progress,
              struct plan_of_tree *out, struct error *err);
struct action *plan_find(const struct plan_of_tree *plan, const char *path, size_t length);
void plan_of_tree_free(struct plan_of_tree *plan);

static inline bool action_makes_directory(const struct action *action)
{
    return !action->skipped && S_ISDIR(action->wanted.mode) && !S_ISDIR(action->host.mode);
}

static inline bool action_removes_directory(const struct action *action)
{
    return !action->skipped && S_ISDIR(action->host.mode) && !S_ISDIR(action->wanted.mode);
}

/* The sum of these over a directory changes with any write beneath it, but not when it is renamed. */
uint64_t fingerprint_of(const struct stat *status);

/* For the files of this module. An item without an entry is to be absent. Added actions cannot be found until
 * plan_sort(), to which `sorted` is the count before them. */
void plan_add(struct plan_of_tree *plan, struct item item);
void plan_sort(struct plan_of_tree *plan, size_t sorted);

/* Keeps the commits that were made on the host meanwhile whole and reachable. */
void plan_guard_git(struct plan_of_tree *plan);
/* Before the actions are judged: gives every member of a changed database one, and none to those of an unchanged. */
void plan_complete_databases(struct plan_of_tree *plan);
/* Afterwards: gives the members of each database one verdict. */
void plan_guard_databases(struct plan_of_tree *plan);
/* Lifts the conflicts in caches. Where the host has the file, it stays. */
void plan_excuse_caches(struct plan_of_tree *plan);
void plan_guard_locks(struct plan_of_tree *plan);
