/* A manifest is a scan of a whole tree, kept in a file, for modes that find changes by walking. Runs as the caller. */
#pragma once

#include "backends/layers/record/scan.h"

/* Walks the tree. For `owned`, see open_owned(); without it, a directory that cannot be read counts as empty. */
int manifest_take(int root_fd, bool owned, struct scan *out, struct error *err);
int manifest_load(int dir_fd, const char *name, struct scan *out, struct error *err);
int manifest_save(const struct scan *manifest, int dir_fd, const char *name, struct error *err);

/* Steps through the paths of two manifests in order. The side that lacks a path has a zero node. */
struct manifest_pair {
    const struct scan *sides[2];
    size_t next[2];
    const char *path;
    const struct node *before;
    const struct node *after;
};

#define MANIFEST_PAIR(before, after) ((struct manifest_pair){.sides = {(before), (after)}})
bool manifest_pair_next(struct manifest_pair *pair);
/* Whether the nodes alone prove that the path is as it was. A directory's entries have nodes of their own. */
bool manifest_pair_untouched(const struct manifest_pair *pair);
