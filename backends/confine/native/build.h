/* One native sandbox under construction, and the steps that open what its view shows. Each step runs as the caller, and
 * begins and ends with capabilities switched off (unless the caller is root): whatever a plan names is opened with the
 * caller's own rights, through no link, and is then mounted from that descriptor. */
#pragma once

#include "backends/confine/native/mount_list.h"
#include "backends/confine/native/shared_mounts.h"
#include "backends/confine/sandbox.h"

struct native_build {
    struct sandbox *sandbox;
    struct rootfs rootfs;
    struct shared_mounts shared;
    int store_fd;       /* -1 in a sandbox that joins */
    int home_masks_fd;  /* the layer that conceals parts of the home */
    bool home_is_bound; /* it has no overlay, so its borrowed entries are read-only mounts */
    struct mount_list mounts;
};

/* An overlay of the store's `upper` and `work` over `lowers`. `ret_context_fd` may be NULL. */
int build_mount_overlay(struct native_build *build, const int *lowers, size_t lower_count, const char *upper,
                        const char *work, int *ret_context_fd, struct error *err);
/* What has come with the plan at `part`; otherwise, unless the plan joins, the store's directory `path`. */
int build_open_shared(struct native_build *build, enum shared_part part, const char *path, struct error *err);

/* Fills `mounts` from the view. */
int build_list_mounts(struct native_build *build, struct error *err);
/* For that, in trees.c and home.c. Each returns what `mount` is to show. */
int tree_open(struct native_build *build, struct mount_entry *mount, struct error *err);
int home_open(struct native_build *build, struct mount_entry *mount, struct error *err);
/* In elsewhere.c: an overlay of the directory `host_fd`, or a negative errno where it cannot have one. */
int elsewhere_open(struct native_build *build, const char *path, int host_fd, int **ret_share_fd);
