/* What a sandbox needs in order to show a workspace. The worker makes it when a run begins; the server carries the
 * encoded bytes, unread, to init. */
#pragma once

#include "protocol/wire/mask_set.h"

#define LIMIT_STAGED_TREES 4
#define LIMIT_STAGED_LAYERS 64

enum stage_mode {
    MODE_AUTO,
    MODE_OVERLAY,
    MODE_TMPFS,
    MODE_COPY,
    MODE_WORKTREE,
    MODE_DIRECT,
    MODE_COUNT,
};

/* The public names, indexed by the enum; ends with NULL. */
extern const char *const stage_mode_names[];

enum staged_kind {
    STAGED_OVERLAY,   /* `upper` over `frozen` over the masks over the host's directory */
    STAGED_DIRECTORY, /* `upper` is a whole tree, in which all masks but MASK_READONLY are already applied */
    STAGED_DIRECT,    /* the host's directory itself; the sandbox must apply every mask */
};

/* One staged tree. `path` is absolute; the other paths are relative to the caller's store. */
struct staged_tree {
    enum staged_kind kind;
    char *path;      /* where the tree is on the host, and where the command sees it */
    uint64_t device; /* of `path`, as the worker saw it */
    uint64_t inode;
    char *upper;
    char *work;         /* fresh for each mount */
    struct strv frozen; /* the newest first */
    struct mask_set masks;
};

struct staging {
    struct staged_tree trees[LIMIT_STAGED_TREES]; /* the source, then a linked git directory */
    size_t tree_count;
    char *tmp;        /* the workspace's /tmp */
    char *var_tmp;    /* its /var/tmp; with NULL, that lasts only as long as a sandbox */
    char *home_upper; /* the workspace's writes to its home */
    char *home_work;  /* fresh for each mount */
};

void pass_staging(struct pass pass, struct staging *staging);
int staging_decode(const struct buffer *encoded, struct staging *out, struct error *err);
void staging_free(struct staging *staging);
/* The tree that is or holds `path`, or NULL. */
const struct staged_tree *staging_tree_of(const struct staging *staging, const char *path);
