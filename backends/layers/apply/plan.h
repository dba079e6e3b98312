/* Compares chosen changes with the host as it is now, and works out what an apply would do to each path: write it,
 * merge it, leave it, or stop at a conflict. Reads only. Runs as the caller. */
#pragma once

#include "backends/git/refs.h"
#include "backends/layers/fs/progress.h"
#include "backends/layers/tree.h"

struct action {
    /* Comes first, for path_table_find(). Its `entry` is NULL for a path that only comes with another: a lost parent, a
     * newcomer, a stray log, a file of git's state. */
    struct item item;
    struct node host;
    struct node seen; /* the host's file that `content` was made from, if that was read before `host` */
    struct node wanted;
    const char *conflict; /* with `force`, the action is carried out all the same */
    bool is_firm;         /* but not after this conflict */
    bool skipped;         /* the host stays as it is */
    bool inside;          /* in a directory that is made or removed as a whole */
    bool in_database;     /* a member of a unit: see database.h */
    bool merged;
    bool has_content;
    struct buffer content;  /* what is written in place of a staged file */
    const char *moved_from; /* the path that the review showed it as renamed from, or NULL; borrowed */
    char *place;            /* during an apply, where the new file is built; NULL if none is */
    uint64_t fingerprint;   /* of a directory that is removed */
};

/* Sorted by path. */
struct plan_of_tree {
    const struct tree *tree;
    struct action *actions;
    size_t count;
    size_t capacity;
    struct strv texts;     /* the paths of the actions without an entry, and the reasons that are not constant */
    struct strv databases; /* the members of each changed unit, DATABASE_MEMBER_COUNT at a time */
    struct layer *origin;  /* those of them that only a snapshot holds, or NULL */
    struct strv git_dirs;  /* whose state it changes */
    bool has_diverged;     /* one of the conflicts is that both sides have moved a branch */
    struct strv warnings;
};

/* A branch that an apply makes. */
struct new_branch {
    char *git_dir; /* in the tree */
    struct git_writes objects;
    struct ref_edits edits;
};

/* Some of the edits to a text file. */
struct part {
    char *path;
    struct buffer base;
    struct buffer text;
};

struct parts {
    struct part *items;
    size_t count;
    size_t capacity;
};

/* Checking new git objects takes as long as unpacking them, so a mere listing of conflicts does without. */
enum object_check {
    OBJECTS_UNCHECKED,
    OBJECTS_CHECKED,
    OBJECTS_CHECKED_IF_POSSIBLE, /* those beyond a limit pass */
};

/* All but `paths` may be NULL. */
struct plan_order {
    const struct strv *paths; /* sorted */
    const struct progress *progress;
    bool is_reversal;            /* the tree is an undo record */
    const struct strv *unstaged; /* sorted: entries that are not taken from the workspace's index */
    const struct parts *parts;   /* at further paths */
    const struct new_branch *branch;
    enum object_check object_check;
};

int plan_make(const struct tree *tree, const struct plan_order *order, struct plan_of_tree *out, struct error *err);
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
/* The same for a file that is to hold `content`, or without that to be absent. */
void plan_write(struct plan_of_tree *plan, const char *path, const struct node *node, const struct buffer *content);
void plan_sort(struct plan_of_tree *plan, size_t sorted);
bool plan_has(const struct plan_of_tree *plan, size_t sorted, const char *path);
/* Before the actions are judged: makes a conflict at the path, which needs no action. Copies both strings. */
void plan_refuse(struct plan_of_tree *plan, const char *path, const char *reason, bool is_firm);

/* Before the actions are judged: merges git's state. Returns what the next gave before it read that from the host. */
uint64_t plan_git_state(struct plan_of_tree *plan, const struct plan_order *order);
uint64_t plan_fingerprint_git(const struct plan_of_tree *plan);
/* Afterwards: keeps the host's objects whole. */
void plan_guard_git(struct plan_of_tree *plan, const struct plan_order *order);
/* Before the actions are judged: gives every member of a changed database one, and none to those of an unchanged. */
void plan_complete_databases(struct plan_of_tree *plan);
/* Afterwards: gives the members of each database one verdict. */
void plan_guard_databases(struct plan_of_tree *plan);
/* Lifts the conflicts in caches. Where the host has the file, it stays. */
void plan_excuse_caches(struct plan_of_tree *plan);
void plan_guard_locks(struct plan_of_tree *plan);
