/* One sandbox's root, before its plan is known: the template's mounts, /proc, /sys, a devpts, and the private
 * directories. Runs as the caller, with the capabilities of namespaces.h switched on.
 *
 * One tmpfs, the scratch, holds the root's skeleton, mask layers and stand-ins. A second holds what the command can
 * write to, so that it can be bounded and filled without harm to the first. Until rootfs_enter() the host's tree is
 * still the process's root, so that the plan's paths can be opened. */
#pragma once

#include "backends/confine/native/template.h"
#include "protocol/wire/plan.h"

/* Writable, and gone with the sandbox. Ends with NULL. */
extern const char *const rootfs_private_directories[];

struct rootfs {
    struct root_template base;
    int scratch_fd;
    int private_fd; /* the second tmpfs */
    int root_fd;
    unsigned serial; /* for names in the scratch */
};

/* Takes `base` as it is. */
int rootfs_build(struct rootfs *rootfs, struct error *err);
/* Whether the view's VIEW_SYSTEM or VIEW_PRIVATE entry at `path` is there already. */
bool rootfs_has(const struct rootfs *rootfs, const char *path);
/* A new, empty directory in the scratch. */
int rootfs_scratch_directory(struct rootfs *rootfs, mode_t mode);
/* A new, empty directory for the command to write in. It counts towards the bound of memory_files.h. */
int rootfs_private_directory(struct rootfs *rootfs, mode_t mode);
/* Once the plan is known: sets that bound, and gives a shell the place for its channel. */
int rootfs_apply_plan(struct rootfs *rootfs, const struct plan *plan, struct error *err);
/* Makes the new root read-only and the process's own, and lets go of the host's. */
int rootfs_enter(struct rootfs *rootfs, struct error *err);
