/* The view's home: an overlay over the real one, under a layer that conceals all that is not borrowed. Where that
 * cannot be had, or nothing is borrowed, it is a plain directory of the workspace's. */

#include <fcntl.h>

#include "backends/confine/native/build.h"
#include "backends/confine/native/home_masks.h"
#include "protocol/base/alloc.h"
#include "protocol/base/test_hook.h"

/* Returns the overlay's root, or an error that tells why the home cannot be a lower layer. */
static int mount_overlay_on_home(struct native_build *build, const char *path, struct error *err)
{
    cleanup_fd int home_fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (home_fd < 0 || faccessat(home_fd, ".", X_OK, AT_EACCESS) < 0)
        return error_set(err, -errno, "cannot open it");
    if (test_hook("NO_HOME_OVERLAY"))
        return error_raise(err, ERROR_UNAVAILABLE, "it cannot be a layer");
    int r = home_masks_render(build->home_masks_fd, home_fd, &build->sandbox->plan.view);
    if (r < 0)
        return error_set(err, r, "cannot conceal its entries");

    const struct staging *staging = &build->sandbox->staging;
    int lowers[] = {build->home_masks_fd, home_fd};
    int fd = build_mount_overlay(build, lowers, ARRAY_SIZE(lowers), staging->home_upper, staging->home_work,
                                 &build->shared.fds[SHARED_HOME_CONTEXT], err);
    if (fd >= 0) {
        build->shared.fds[SHARED_HOME_LOWER] = TAKE_FD(home_fd);
        build->shared.fds[SHARED_HOME_MASKS] = TAKE_FD(build->home_masks_fd);
    }
    return fd;
}

/* The live runs' overlay serves only a view that borrows from the same home. */
static int join_overlay(struct native_build *build, struct mount_entry *mount, bool borrows, struct error *err)
{
    const struct view *view = &build->sandbox->plan.view;
    if (!borrows || !shared_mounts_has_home(&build->shared, view)) {
        build->home_is_bound = borrows;
        mount->share_fd = NULL;
        int fd = rootfs_private_directory(&build->rootfs, 0700);
        return fd < 0 ? error_set(err, fd, "cannot make an empty home") : fd;
    }
    int r = shared_mounts_refresh_home(&build->shared, view, err);
    return r < 0 ? r : build_open_shared(build, SHARED_HOME, NULL, err);
}

int home_open(struct native_build *build, struct mount_entry *mount, struct error *err)
{
    struct sandbox *sandbox = build->sandbox;
    bool borrows = view_home(&sandbox->plan.view)->reason == REASON_HOME;
    mount->share_fd = &build->shared.fds[SHARED_HOME];
    if (sandbox->plan.joins && build->shared.fds[SHARED_HOME_CONTEXT] >= 0)
        return join_overlay(build, mount, borrows, err);

    if (!sandbox->plan.joins && borrows) {
        int fd = mount_overlay_on_home(build, mount->path, err);
        /* A view's fingerprint does not cover the files that read-only mounts would hold. */
        if (fd >= 0 || sandbox->plan.is_prebuilt)
            return fd;
        if (sandbox->staging.trees[0].kind == STAGED_OVERLAY)
            strv_take(&sandbox->ready.warnings, xasprintf("the home directory is read-only: %s", err->message));
        *err = (struct error){0};
    }
    build->home_is_bound = borrows;
    return build_open_shared(build, SHARED_HOME, sandbox->staging.home_upper, err);
}
