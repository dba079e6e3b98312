/* The mounts that a view needs, as a list for another program to make. Runs as the caller. */
#pragma once

#include "backends/confine/sandbox.h"

/* bubblewrap takes 9,000 arguments, and engines slow down long before that. */
#define LIMIT_TOOL_MOUNTS 2000

enum mount_kind {
    MOUNT_READ,
    MOUNT_WRITE,
    MOUNT_PRIVATE, /* writable, and the workspace's own: whatever is in the way of a mount point may be removed */
    MOUNT_DEVICE_NODE,
    MOUNT_TMPFS,
    MOUNT_SYMLINK,      /* `source` is the link's text */
    MOUNT_OVERLAY,      /* `upper` over `lowers` */
    MOUNT_READ_OVERLAY, /* `lowers` alone */
};

struct mount {
    enum mount_kind kind;
    char *target;
    char *source;
    struct strv lowers; /* the lowest first */
    char *upper;
    char *work;
    size_t order;
    bool is_covered; /* by the next one, which has the same target */
    /* Where a command could swap `source` for a link: what must be found at `target` afterwards. Otherwise 0. */
    uint64_t device;
    uint64_t inode;
};

struct mounts {
    const struct sandbox *sandbox;
    struct mount *items;
    size_t count;
    size_t capacity;
    char *scratch; /* this sandbox's own directory in the store, which the command never sees */
};

/* Makes `scratch`. */
int mounts_open(struct mounts *mounts, const struct sandbox *sandbox, struct error *err);
/* `source` may be NULL. The result lasts until the next call. */
struct mount *mounts_add(struct mounts *mounts, enum mount_kind kind, const char *target, const char *source);
/* A new directory in `scratch`. */
char *mounts_make_directory(const struct mounts *mounts, const char *name);
/* Adds the plan's view but for its VIEW_BORROWED entries, and puts parents before what lies beneath them. */
int mounts_render(struct mounts *mounts, struct error *err);

/* For mounts.c. */
int mounts_add_tree(struct mounts *mounts, const struct staged_tree *tree, struct error *err);
