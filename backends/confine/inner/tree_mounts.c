/* The mounts of one staged tree: the tree, and those of its masks that are not already part of it. */
#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/inner/mounts.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

struct tree_mounts {
    struct mounts *mounts;
    const struct view_tree *tree;
    char *root; /* what masks are looked up in: the copy, or else the host's directory */
    int root_fd;
    char *mask_layer; /* NULL for a copy */
};

static void tree_mounts_free(struct tree_mounts *work)
{
    free(work->root);
    fd_close(&work->root_fd);
    free(work->mask_layer);
}

static void expect(struct mount *mount, const struct stat *status)
{
    mount->device = status->st_dev;
    mount->inode = status->st_ino;
}

static int build_mask_layer(struct tree_mounts *work, struct error *err)
{
    work->mask_layer = mounts_make_directory(work->mounts, "masks");
    cleanup_fd int layer_fd = open(work->mask_layer, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (layer_fd < 0)
        return error_set(err, -errno, "cannot make %s", work->mask_layer);
    return mask_layer_build(&work->tree->masks, work->root_fd, layer_fd, err);
}

static void add_overlay(const struct tree_mounts *work, const char *store)
{
    const struct view_tree *tree = work->tree;
    struct mount *mount = mounts_add(work->mounts, MOUNT_OVERLAY, tree->path, NULL);
    strv_add(&mount->lowers, tree->path);
    strv_add(&mount->lowers, work->mask_layer);
    for (size_t i = tree->frozen.count; i-- > 0;)
        strv_take(&mount->lowers, xasprintf("%s/%s", store, tree->frozen.items[i]));
    mount->upper = xasprintf("%s/%s", store, tree->upper);
    mount->work = xasprintf("%s/%s", store, tree->work);
}

/* False when there is nothing to mount on. A link cannot be mounted on, and tells nothing but where it leads. */
static bool find_entry(int root_fd, const char *path, struct stat *ret)
{
    cleanup_fd int fd = open_beneath(root_fd, path, O_PATH, 0);
    return fd >= 0 && fstat(fd, ret) == 0;
}

/* Whether a layer has deleted or replaced the path, so that the tool would make a mount point in the upper layer. */
static bool is_shadowed(const char *store, const char *layer, const char *path, mode_t type)
{
    cleanup_free char *root = xasprintf("%s/%s", store, layer);
    cleanup_fd int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int fd = open_beneath(root_fd, path, O_PATH, 0);
    struct stat status;
    return fd < 0 ? fd != -ENOENT : fstat(fd, &status) < 0 || (status.st_mode & S_IFMT) != type;
}

static bool is_in_view(const struct tree_mounts *work, const char *store, const char *path, const struct stat *status)
{
    if (work->tree->kind != VIEW_OVERLAY)
        return true;
    STRV_EACH (layer, &work->tree->frozen)
        if (is_shadowed(store, layer, path, status->st_mode & S_IFMT))
            return false;
    return !is_shadowed(store, work->tree->upper, path, status->st_mode & S_IFMT);
}

static void add_mask(const struct tree_mounts *work, const char *store, const struct mask *mask)
{
    const struct view_tree *tree = work->tree;
    struct stat status;
    if ((mask->mode != MASK_READONLY && tree->kind != VIEW_DIRECT) || !find_entry(work->root_fd, mask->path, &status) ||
        !is_in_view(work, store, mask->path, &status))
        return;
    cleanup_free char *target = xasprintf("%s/%s", tree->path, mask->path);
    cleanup_free char *real = xasprintf("%s/%s", work->root, mask->path);
    cleanup_free char *stand_in = work->mask_layer ? xasprintf("%s/%s", work->mask_layer, mask->path) : NULL;

    if (mask->mode == MASK_HIDE) {
        cleanup_free char *cover = mounts_cover(work->mounts, S_ISDIR(status.st_mode));
        mounts_add(work->mounts, MOUNT_READ, target, cover);
    } else if (mask->mode != MASK_READONLY) {
        mounts_add(work->mounts, MOUNT_READ, target, stand_in);
    } else if (tree->kind == VIEW_OVERLAY && S_ISDIR(status.st_mode) && access(stand_in, F_OK) == 0) {
        /* Something beneath it is concealed, which a plain mount of the host's directory would undo. */
        struct mount *mount = mounts_add(work->mounts, MOUNT_READ_OVERLAY, target, NULL);
        strv_add(&mount->lowers, real);
        strv_add(&mount->lowers, stand_in);
    } else {
        expect(mounts_add(work->mounts, MOUNT_READ, target, real), &status);
    }
}

int mounts_add_tree(struct mounts *mounts, const struct plan *plan, const struct view_tree *tree, struct error *err)
{
    bool copied = tree->kind == VIEW_DIRECTORY;
    CLEANUP(tree_mounts_free) struct tree_mounts work = {.mounts = mounts, .tree = tree};
    work.root = copied ? xasprintf("%s/%s", plan->store, tree->upper) : xstrdup(tree->path);
    work.root_fd = open(work.root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (work.root_fd < 0 || fstat(work.root_fd, &status) < 0)
        return error_set(err, -errno, "cannot open %s", work.root);
    if (!copied && (status.st_dev != tree->device || status.st_ino != tree->inode))
        return error_raise(err, ERROR_CONFLICT, "%s was replaced while the run was starting", tree->path);

    int r = copied ? 0 : build_mask_layer(&work, err);
    if (r < 0)
        return r;
    if (tree->kind == VIEW_OVERLAY)
        add_overlay(&work, plan->store);
    else
        expect(mounts_add(mounts, MOUNT_WRITE, tree->path, work.root), &status);
    for (size_t i = 0; i < tree->masks.count; i++)
        add_mask(&work, plan->store, &tree->masks.items[i]);
    return 0;
}
