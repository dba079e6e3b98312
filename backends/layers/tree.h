/* A tree is one directory of the host with the layers that are staged over it. For each path, the topmost entry
 * counts. Runs as the caller. */
#pragma once

#include "backends/git/paths.h"
#include "backends/layers/layer.h"
#include "backends/masks/protection.h"
#include "protocol/wire/mask_set.h"

#define LIMIT_TREE_LAYERS 32

/* The trees of a workspace. Arrays with an element for each tree are indexed by this, in memory and on the disk. */
enum tree_role {
    TREE_SOURCE,
    TREE_GIT_DIR, /* only where the source is a linked worktree or a submodule; its changes carry `root` */
    TREE_ROLE_COUNT,
};

/* Where the two sides of each entry are read, in a tree whose layers have no files. */
struct tree;
struct tree_contents {
    int (*read)(const struct tree_contents *contents, const struct tree *tree, const char *path, bool is_base,
                size_t limit, struct buffer *out);
};

struct tree {
    enum tree_role role;
    char *path;
    int host_fd;   /* negative when the directory is gone */
    int origin_fd; /* what commands see beneath the layers: the host's directory, or a snapshot of it */
    bool is_snapshot;
    struct mask_set masks;
    struct protection *protection;           /* may be NULL */
    struct layer *layers[LIMIT_TREE_LAYERS]; /* the one that runs write, then the frozen ones, newest first */
    size_t layer_count;
    const struct tree_contents *contents; /* NULL for any other tree */
};

/* An entry and where it lies. `entry` is NULL for a path that no layer has. */
struct item {
    const char *path;
    const struct entry *entry;
    struct layer *layer;
};

/* Looks in the layers from position `first` down. */
struct item tree_find(const struct tree *tree, size_t first, const char *path);

/* Goes through the topmost entries of the layers [first, end) that lie strictly beneath a directory ("" is the top), in
 * the order of their paths. */
struct tree_pass {
    const struct tree *tree;
    const char *directory;
    size_t first;
    size_t end;
    struct layer_pass at[LIMIT_TREE_LAYERS];
};

struct tree_pass tree_pass_from(const struct tree *tree, size_t first, size_t end, const char *directory);
bool tree_pass_next(struct tree_pass *pass, struct item *ret);
/* A pass over all that the tree has. The outer loop runs once, and only holds the pass. */
#define TREE_EACH(it, of) \
    for (struct tree_pass it##_ = tree_pass_from(of, 0, (of)->layer_count, ""); it##_.tree; it##_.tree = NULL) \
        for (struct item it; tree_pass_next(&it##_, &it);)

/* Adds the paths that such a pass over the layers [0, end) finds. */
void tree_list_beneath(const struct tree *tree, size_t end, const char *directory, struct strv *out);

/* Whether something above `path`, in the layers from `first` down, hid it from commands. */
bool tree_covers(const struct tree *tree, size_t first, const char *path);
/* Whether the policy keeps the entry from the host: it is masked, removes a masked file's directory, or is a new file
 * of a protected name. */
bool tree_withholds(const struct tree *tree, const char *path, const struct entry *entry);
bool tree_has_changes(const struct tree *tree);
/* The part of `path` inside a git directory ("" for that directory itself), or NULL. */
const char *tree_git_path(const struct tree *tree, const char *path);
/* The path as globs and patches spell it, which in TREE_GIT_DIR is beneath ".git". */
char *tree_shown_path(const struct tree *tree, const char *path);
/* Up to which size the base of the path is saved. */
int64_t tree_base_limit(const struct tree *tree, const char *path);
/* NODE_GIT_INDEX or 0. */
uint32_t tree_node_flags(const struct tree *tree, const char *path, const struct node *node);

/* Opens the named layers beneath those that the tree has. */
int tree_add_layers(struct tree *tree, struct layer_dirs layer_dirs, const struct strv *names, struct error *err);
void tree_close_layers(struct tree *tree);
void tree_close(struct tree *tree);
