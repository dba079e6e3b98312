/* The masks that no layer can give: read-only entries, and concealment where there is no mask layer or the mask is
 * newer than it. Each is a bind mount; nothing is created in the tree. Runs as the caller, with capabilities. */
#pragma once

#include "backends/confine/native/mount_list.h"

/* Attaches mount->mount_fd on `point_fd` and binds the tree's masks. */
int mask_binds_attach_tree(const struct mount_entry *mount, int point_fd, struct rootfs *rootfs, struct error *err);
/* Binds every mask at or beneath `path`, which is relative to the attached tree. */
int mask_binds_apply_within(const struct mount_entry *mount, const char *path, struct rootfs *rootfs,
                            struct error *err);
