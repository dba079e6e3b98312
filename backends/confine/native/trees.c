/* The staged trees of a view, each at its own path. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/native/build.h"
#include "backends/sys/beneath.h"

struct lowers {
    int fds[LIMIT_STAGED_LAYERS + 2];
    size_t count; /* of those that it owns */
};

static void lowers_close(struct lowers *lowers)
{
    for (size_t i = 0; i < lowers->count; i++)
        fd_close(&lowers->fds[i]);
}

/* A real open, since O_PATH checks no permission. */
static int open_source(const struct staged_tree *tree, struct error *err)
{
    cleanup_fd int fd = open(tree->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || faccessat(fd, ".", W_OK | X_OK, AT_EACCESS) < 0)
        return error_set(err, -errno, "cannot open the source %s", tree->path);
    if (status.st_dev != tree->device || status.st_ino != tree->inode) {
        error_raise(err, ERROR_CONFLICT, "%s was replaced while the sandbox was being built", tree->path);
        return error_hint(err, "try again");
    }
    return TAKE_FD(fd);
}

static bool conceals_anything(const struct mask_set *masks)
{
    for (size_t i = 0; i < masks->count; i++)
        if (masks->items[i].mode != MASK_READONLY)
            return true;
    return false;
}

static int build_mask_layer(struct native_build *build, const struct staged_tree *tree, int source_fd,
                            struct error *err)
{
    cleanup_fd int fd = rootfs_scratch_directory(&build->rootfs, 0700);
    if (fd < 0)
        return error_set(err, fd, "cannot make the mask layer");
    int r = mask_layer_build(&tree->masks, source_fd, fd, err);
    return r < 0 ? r : TAKE_FD(fd);
}

/* Those above the source. `mount` learns whether binds have to conceal. */
static int open_lowers(struct native_build *build, struct mount_entry *mount, struct lowers *lowers, struct error *err)
{
    STRV_EACH (layer, &mount->tree->frozen) {
        int fd = open_beneath(build->store_fd, layer, O_PATH | O_DIRECTORY, 0);
        if (fd < 0)
            return error_set(err, fd, "cannot open the workspace's layer %s", layer);
        lowers->fds[lowers->count++] = fd;
    }
    if (conceals_anything(&mount->tree->masks)) {
        int fd = build_mask_layer(build, mount->tree, mount->source_fd, err);
        /* An empty stand-in for a directory takes an attribute that tmpfs has only since Linux 6.6. */
        mount->binds_conceal = fd == -EOPNOTSUPP;
        if (fd < 0 && !mount->binds_conceal)
            return fd;
        if (fd >= 0) {
            lowers->fds[lowers->count++] = fd;
            build->shared.fds[SHARED_SOURCE_MASKS] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        }
    }
    return 0;
}

static int mount_tree(struct native_build *build, struct mount_entry *mount, size_t index, struct error *err)
{
    CLEANUP(lowers_close) struct lowers lowers = {0};
    int r = open_lowers(build, mount, &lowers, err);
    if (r < 0)
        return r;
    lowers.fds[lowers.count] = mount->source_fd;
    int fd = build_mount_overlay(build, lowers.fds, lowers.count + 1, mount->tree->upper, mount->tree->work,
                                 &build->shared.fds[SHARED_TREE_CONTEXTS + index], err);
    if (fd >= 0)
        return fd;
    error_prefix(err, "%s", mount->path);
    if (fd != -ENOSPC && fd != -EDQUOT) {
        err->kind = ERROR_UNAVAILABLE;
        error_hint(err, "use --mode copy, which works on any file system");
    }
    return fd;
}

int tree_open(struct native_build *build, struct mount_entry *mount, struct error *err)
{
    const struct staged_tree *tree = mount->tree = sandbox_tree_at(build->sandbox, mount->path);
    if (tree->kind != STAGED_DIRECTORY && (mount->source_fd = open_source(tree, err)) < 0)
        return mount->source_fd;
    if (tree->kind == STAGED_DIRECT) {
        mount->binds_conceal = true;
        int fd = fcntl(mount->source_fd, F_DUPFD_CLOEXEC, 0);
        return fd < 0 ? error_set(err, -errno, "cannot open the source %s", tree->path) : fd;
    }
    size_t index = (size_t)(tree - build->sandbox->staging.trees);
    mount->share_fd = &build->shared.fds[SHARED_TREES + index];
    const struct plan *plan = &build->sandbox->plan;
    if (tree->kind == STAGED_OVERLAY && !plan->joins && !plan->reuses_trees)
        return mount_tree(build, mount, index, err);
    /* The shared mask layer knows nothing of the secrets that have appeared since it was mounted. */
    mount->binds_conceal = tree->kind == STAGED_OVERLAY && (plan->joins || build->shared.fds[SHARED_SOURCE_MASKS] < 0);
    return build_open_shared(build, SHARED_TREES + index, tree->upper, err);
}
