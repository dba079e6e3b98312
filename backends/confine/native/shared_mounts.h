/* What the live sandboxes of one workspace share. The first mounts it and hands it to the server as descriptors, which
 * keep it alive; each later one builds a root of its own, from its own plan, around clones of these mounts. */
#pragma once

#include "protocol/wire/message.h"
#include "protocol/wire/staging.h"
#include "protocol/wire/view.h"

/* The mount namespace comes first, here and in a memory store's handle. */
enum shared_part {
    SHARED_MOUNT_NAMESPACE,
    SHARED_NETWORK_NAMESPACE,
    SHARED_DIAL,
    /* Mounts. */
    SHARED_TMP,
    SHARED_VAR_TMP,
    SHARED_HOME,
    SHARED_ELSEWHERE,
    SHARED_TREES = SHARED_ELSEWHERE + LIMIT_BORROWED_ELSEWHERE,
    /* The file system contexts of the overlays among them. */
    SHARED_HOME_CONTEXT = SHARED_TREES + LIMIT_STAGED_TREES,
    SHARED_TREE_CONTEXTS,
    /* With the home overlay: the real home, and the layer that conceals parts of it. */
    SHARED_HOME_LOWER = SHARED_TREE_CONTEXTS + LIMIT_STAGED_TREES,
    SHARED_HOME_MASKS,
    SHARED_SOURCE_MASKS, /* the source's mask layer, if it has one */
    SHARED_PART_COUNT,
};

struct shared_mounts {
    int fds[SHARED_PART_COUNT];                        /* -1 for a part that it lacks */
    uint64_t elsewhere_keys[LIMIT_BORROWED_ELSEWHERE]; /* which directory each of those shows; 0 for none */
};

#define SHARED_MOUNTS_NONE ((struct shared_mounts){{[0 ... SHARED_PART_COUNT - 1] = -1}})

/* Both move the descriptors. */
int shared_mounts_pack(struct shared_mounts *shared, struct fd_list *out);
int shared_mounts_unpack(struct fd_list *packed, struct shared_mounts *shared, struct error *err);
/* Replaces each mount by a clone, not yet attached. Visits the mount namespace in which they were made. */
int shared_mounts_clone(struct shared_mounts *shared, struct error *err);
/* Whether `view` borrows from the home that lies under the shared overlay. */
bool shared_mounts_has_home(const struct shared_mounts *shared, const struct view *view);
/* Makes the home show what the host has changed, but for what `view`, which may be empty, does not show. Runs as the
 * caller, with the capabilities of the mounts' user namespace switched off. */
int shared_mounts_refresh_home(const struct shared_mounts *shared, const struct view *view, struct error *err);
/* Makes an overlay forget the names that it has looked up, but for those in use. Returns a negative errno. */
int shared_mounts_forget_names(const struct shared_mounts *shared, enum shared_part context);
void shared_mounts_close(struct shared_mounts *shared);
