/* A git directory that lies in a tree: a repository's, a submodule's or a linked worktree's. It has three versions, and
 * each can be read as if it were a real directory. Runs as the caller. */
#pragma once

#include "backends/git/index.h"
#include "backends/git/ref_merge.h"
#include "backends/layers/tree.h"

#define LIMIT_GIT_DIRS 256

enum git_side {
    GIT_HOST,
    GIT_BASE, /* what the workspace's changes were made from; a file whose base is unknown reads as empty */
    GIT_WORKSPACE,
    GIT_OBJECTS, /* the host's files, and those that the workspace adds */
    GIT_APPLIED, /* the host's files, with the chosen changes made */
};

struct git_view {
    struct git_files files;
    const struct git_dir *dir;
    const char *path; /* in the tree */
    enum git_side side;
};

struct git_dir {
    char *path;   /* in the tree */
    char *common; /* where its objects and branches are: the same, but for a linked worktree */
    const struct tree *tree;
    const struct strv *chosen; /* sorted: the changes that count for the workspace's version; NULL for all */
    bool is_on_host;
    struct git_format format;
    bool changes_format; /* then the workspace's version has another */
    struct git_view objects;
    struct commit_graph graph;
};

/* Zero-initialised is empty. */
struct git_dirs {
    struct git_dir **items;
    size_t count;
    size_t capacity;
    bool is_incomplete; /* there were more than the limit */
};

/* Adds the git directories in which any of the sorted `chosen` is a ref, a log or the index; with NULL, any entry that
 * the workspace keeps. Of those that the host lacks, only the source's own counts. */
void git_dirs_find(const struct tree *tree, const struct strv *chosen, struct git_dirs *out);
struct git_dir *git_dirs_add(struct git_dirs *dirs, const struct tree *tree, const char *path,
                             const struct strv *chosen);
void git_dirs_free(struct git_dirs *dirs);
#define cleanup_git_dirs CLEANUP(git_dirs_free)

/* The part of a tree's path that is inside the directory, or NULL. */
const char *git_dir_inner(const struct git_dir *dir, const char *path);
struct git_view git_dir_view(const struct git_dir *dir, enum git_side side);
struct git_view git_dir_common_view(const struct git_dir *dir, enum git_side side);

/* Its own refs, with the stash's log and those that the workspace has changed. A base that cannot be read is empty. */
int git_dir_read_refs(const struct git_dir *dir, enum git_side side, struct ref_state *out);
/* `ret_branch` is a new string: the ref that HEAD names, or HEAD if that is detached. */
int git_dir_read_head(const struct git_dir *dir, enum git_side side, struct object_id *ret, char **ret_branch);
/* Adds the refs beneath "refs" that the workspace has changed in the git directory at `path`. */
void git_dir_list_moved(const struct tree *tree, const char *path, struct strv *out);
/* Adds what every ref names, on the host and in the base. */
void git_dir_list_known(const struct git_dir *dir, struct id_list *out);

/* Inside, a linked worktree that lies elsewhere seems to be gone, and git prunes its directory. Returns whether the
 * item is such a deletion. */
bool git_prunes_living_worktree(const struct tree *tree, const struct item *item);
