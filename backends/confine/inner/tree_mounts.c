/* The mounts of one staged tree: the tree, and those of its masks that are not already part of it. */
#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/inner/mounts.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"

struct tree_mounts {
    struct mounts *mounts;
    const char *store;
    const struct staged_tree *tree;
    char *root; /* what masks are looked up in: the copy, or else the host's directory */
    int root_fd;
    char *mask_layer; /* of an overlay */
    struct strv pinned;
};

static void tree_mounts_free(struct tree_mounts *work)
{
    free(work->root);
    fd_close(&work->root_fd);
    free(work->mask_layer);
    strv_free(&work->pinned);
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

static void add_overlay(const struct tree_mounts *work)
{
    const struct staged_tree *tree = work->tree;
    struct mount *mount = mounts_add(work->mounts, MOUNT_OVERLAY, tree->path, NULL);
    strv_add(&mount->lowers, tree->path);
    strv_add(&mount->lowers, work->mask_layer);
    for (size_t i = tree->frozen.count; i-- > 0;)
        strv_take(&mount->lowers, xasprintf("%s/%s", work->store, tree->frozen.items[i]));
    mount->upper = xasprintf("%s/%s", work->store, tree->upper);
    mount->work = xasprintf("%s/%s", work->store, tree->work);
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

static bool is_in_view(const struct tree_mounts *work, const char *path, const struct stat *status)
{
    if (work->tree->kind != STAGED_OVERLAY)
        return true;
    STRV_EACH (layer, &work->tree->frozen)
        if (is_shadowed(work->store, layer, path, status->st_mode & S_IFMT))
            return false;
    return !is_shadowed(work->store, work->tree->upper, path, status->st_mode & S_IFMT);
}

/* A mount travels with its directory, so renaming a parent would free a protected path, or carry a secret to a name
 * that no mask matches in the next run. A mount point cannot be renamed. */
static void pin_parents(struct tree_mounts *work, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        cleanup_free char *parent = xmemdup(path, (size_t)(slash - path));
        struct stat status;
        if (strv_contains(&work->pinned, parent) || mask_set_find(&work->tree->masks, parent) ||
            !find_entry(work->root_fd, parent, &status))
            continue;
        cleanup_free char *target = xasprintf("%s/%s", work->tree->path, parent);
        cleanup_free char *source = xasprintf("%s/%s", work->root, parent);
        expect(mounts_add(work->mounts, MOUNT_WRITE, target, source), &status);
        strv_add(&work->pinned, parent);
    }
}

static int add_stand_in(const struct tree_mounts *work, const struct mask *mask, mode_t file_mode, const char *target,
                        struct error *err)
{
    struct mask actual = {mask->path, mask->mode, file_mode};
    cleanup_free char *directory = mounts_make_directory(work->mounts, "stand-in");
    cleanup_free char *source = xasprintf("%s/entry", directory);
    cleanup_fd int dir_fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    mounts_add(work->mounts, MOUNT_READ, target, source);
    return mask_stand_in_create(&actual, work->root_fd, dir_fd, "entry", err);
}

static int add_mask(struct tree_mounts *work, const struct mask *mask, struct error *err)
{
    const struct staged_tree *tree = work->tree;
    struct stat status;
    if ((mask->mode != MASK_READONLY && tree->kind != STAGED_DIRECT) ||
        !find_entry(work->root_fd, mask->path, &status) || !is_in_view(work, mask->path, &status))
        return 0;
    if (tree->kind != STAGED_OVERLAY)
        pin_parents(work, mask->path);
    cleanup_free char *target = xasprintf("%s/%s", tree->path, mask->path);
    if (mask->mode != MASK_READONLY)
        return add_stand_in(work, mask, status.st_mode, target, err);

    cleanup_free char *real = xasprintf("%s/%s", work->root, mask->path);
    cleanup_free char *masks = work->mask_layer ? xasprintf("%s/%s", work->mask_layer, mask->path) : NULL;
    if (masks && S_ISDIR(status.st_mode) && access(masks, F_OK) == 0) {
        /* Something beneath it is concealed, which a plain mount of the host's directory would undo. */
        struct mount *mount = mounts_add(work->mounts, MOUNT_READ_OVERLAY, target, NULL);
        strv_add(&mount->lowers, real);
        strv_add(&mount->lowers, masks);
    } else {
        expect(mounts_add(work->mounts, MOUNT_READ, target, real), &status);
    }
    return 0;
}

int mounts_add_tree(struct mounts *mounts, const struct staged_tree *tree, struct error *err)
{
    bool copied = tree->kind == STAGED_DIRECTORY;
    CLEANUP(tree_mounts_free) struct tree_mounts work = {mounts, mounts->sandbox->plan.store, tree};
    work.root = copied ? xasprintf("%s/%s", work.store, tree->upper) : xstrdup(tree->path);
    work.root_fd = open(work.root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (work.root_fd < 0 || fstat(work.root_fd, &status) < 0)
        return error_set(err, -errno, "cannot open %s", work.root);
    if (!copied && (status.st_dev != tree->device || status.st_ino != tree->inode))
        return error_raise(err, ERROR_CONFLICT, "%s was replaced while the run was starting", tree->path);

    int r = tree->kind == STAGED_OVERLAY ? build_mask_layer(&work, err) : 0;
    if (r < 0)
        return r;
    if (tree->kind == STAGED_OVERLAY)
        add_overlay(&work);
    else
        expect(mounts_add(mounts, MOUNT_WRITE, tree->path, work.root), &status);
    for (size_t i = 0; r >= 0 && i < tree->masks.count && mounts->count <= LIMIT_TOOL_MOUNTS; i++)
        r = add_mask(&work, &tree->masks.items[i], err);
    return r;
}
