/* The part of a sandbox's root that is the same for every plan: the system directories, /dev, /proc, /sys, and the
 * private scratch directories. Runs as the caller, with the capabilities of namespaces.h switched on.
 *
 * One tmpfs holds the root's skeleton, the scratch directories, mask layers and stand-ins. Until rootfs_enter() the
 * host's tree is still the process's root, so that the plan's paths can be opened. */
#pragma once

#include <sys/types.h>

#include "backends/confine/plan.h"

/* Writable, and gone with the sandbox. Ends with NULL. */
extern const char *const rootfs_private_directories[];

struct rootfs {
    int scratch_fd;
    int root_fd;
    dev_t scratch_device;
    unsigned serial; /* for names in the scratch */
};

int rootfs_build(struct rootfs *rootfs, struct error *err);
/* A new, empty directory in the scratch. */
int rootfs_scratch_directory(struct rootfs *rootfs, mode_t mode);
/* Attaches a mount inside the scratch, from where it can be cloned. */
int rootfs_park(struct rootfs *rootfs, int mount_fd);
/* Mounts something empty, read-only and unreadable on `target_fd`. */
int rootfs_cover(const struct rootfs *rootfs, int target_fd);
/* Covers what a root caller owns, or a privileged group can read, in the system directories. The host undoes a cover
 * by replacing the file, so this can be repeated. */
int rootfs_cover_system_secrets(const struct rootfs *rootfs, const struct plan *plan, struct error *err);
/* Makes the new root read-only and the process's own, and lets go of the host's. */
int rootfs_enter(struct rootfs *rootfs, struct error *err);
