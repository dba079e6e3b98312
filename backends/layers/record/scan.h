/* Finds out what a tree's top layer holds, without walking the source. Runs as the caller. */
#pragma once

#include "backends/layers/tree.h"

/* One path that may have changed. */
struct sighting {
    char *path;
    struct node node; /* zero when it was deleted */
    bool covers;      /* see ENTRY_COVERS */
    bool vanished;    /* the top layer has an entry, but nothing for it any more */
    bool distrusted;  /* its times may be as they were although it was written: through a mapping, say */
};

/* Sorted by path. */
struct scan {
    struct sighting *items;
    size_t count;
    size_t capacity;
    int files_fd; /* where the sighted paths can be read; borrowed */
    bool has_deletions;
};

/* Part of a tree. Both lists are sorted. */
struct scan_scope {
    struct strv paths;
    struct strv subtrees; /* each with all that lies beneath it */
};

void scan_scope_free(struct scan_scope *scope);
#define cleanup_scan_scope CLEANUP(scan_scope_free)

/* Reads the top layer as overlayfs wrote it, and spells out every deletion. A NULL `scope` is the whole of it. */
int scan_overlay(struct tree *tree, const struct scan_scope *scope, struct scan *ret, struct error *err);
/* Looks at the sorted `paths` of a working copy. */
int scan_paths(int working_fd, const struct strv *paths, struct scan *ret, struct error *err);

/* Copies the path. scan_sort() must follow unless the paths came in order. */
void scan_add(struct scan *scan, const char *path, struct sighting sighting);
void scan_sort(struct scan *scan);
struct sighting *scan_find(const struct scan *scan, const char *path);
void scan_free(struct scan *scan);
#define cleanup_scan CLEANUP(scan_free)
