/* What every path of a tree held at one moment, for modes that find changes by walking. Runs as the caller. */
#pragma once

#include "backends/layers/fs/node.h"
#include "protocol/base/error.h"

struct manifest_entry {
    char *path;
    struct node node;
};

/* Sorted by path; zero-initialised is empty. */
struct manifest {
    struct manifest_entry *entries;
    size_t count;
    size_t capacity;
};

/* Copies the path. manifest_sort() must follow unless the paths came in order. */
void manifest_add(struct manifest *manifest, const char *path, const struct node *node);
void manifest_sort(struct manifest *manifest);
const struct node *manifest_find(const struct manifest *manifest, const char *path);
void manifest_free(struct manifest *manifest);

/* Walks the tree. For `owned`, see open_owned(); without it, a directory that cannot be read counts as empty. */
int manifest_take(int root_fd, bool owned, struct manifest *out, struct error *err);
int manifest_load(int dir_fd, const char *name, struct manifest *out, struct error *err);
int manifest_save(const struct manifest *manifest, int dir_fd, const char *name, struct error *err);

/* Steps through the paths of two manifests in order. The side that lacks a path has a zero node. */
struct manifest_pair {
    const struct manifest *sides[2];
    size_t next[2];
    const char *path;
    const struct node *before;
    const struct node *after;
};

#define MANIFEST_PAIR(before, after) ((struct manifest_pair){.sides = {(before), (after)}})
bool manifest_pair_next(struct manifest_pair *pair);
/* Whether the nodes alone prove that the path is as it was. A directory's entries have nodes of their own. */
bool manifest_pair_untouched(const struct manifest_pair *pair);

#define cleanup_manifest CLEANUP(manifest_free)
