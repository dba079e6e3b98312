/* A mount travels with its directory, so renaming a parent would free a protected path, or carry a secret to a name
 * that no mask matches in the next run. The kernel refuses to rename a directory that is a mount point anywhere in the
 * namespace. So a read-only alias of the tree is hidden under the tree itself, and each parent is made a mount point
 * there: it is pinned, yet files can still be renamed into and out of it. */

#include "backends/confine/native/mask_binds.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/confine/mount_calls.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

struct binder {
    const struct mount_entry *mount;
    struct rootfs *rootfs;
    int alias_fd; /* or -1 */
    struct strv parents;
};

static void binder_free(struct binder *binder)
{
    fd_close(&binder->alias_fd);
    strv_free(&binder->parents);
}

static int bind_read_only(const struct binder *binder, const struct mask *mask, int target_fd)
{
    /* Cloning a mount looks at all its children, so thousands of binds are cloned from the alias, which has none. */
    cleanup_fd int from =
        binder->alias_fd < 0 ? -1 : open_beneath(binder->alias_fd, mask->path, O_PATH | O_NOFOLLOW, 0);
    return mount_bind(from < 0 ? target_fd : from, "", target_fd, "", true, MOUNT_READ_ONLY);
}

static int bind_stand_in(const struct binder *binder, const struct mask *mask, int target_fd, struct error *err)
{
    struct stat target;
    if (fstat(target_fd, &target) < 0)
        return -errno;
    struct mask actual = {mask->path, mask->mode, target.st_mode};
    char name[16];
    snprintf(name, sizeof(name), "%u", binder->rootfs->serial++);
    int r = mask_stand_in_create(&actual, binder->mount->source_fd, binder->rootfs->scratch_fd, name, err);
    return r < 0 ? r : mount_bind(binder->rootfs->scratch_fd, name, target_fd, "", false, MOUNT_READ_ONLY);
}

static void note_parents(struct binder *binder, const char *path)
{
    const char *last = binder->parents.count ? binder->parents.items[binder->parents.count - 1] : "";
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        cleanup_free char *parent = xmemdup(path, (size_t)(slash - path));
        if (!last[0] || !path_is_within(last, parent))
            strv_take(&binder->parents, TAKE_PTR(parent));
    }
}

static int bind_mask(struct binder *binder, const struct mask *mask, struct error *err)
{
    cleanup_fd int target = open_beneath(binder->mount->mount_fd, mask->path, O_PATH | O_NOFOLLOW, 0);
    if (target == -ENOENT || target == -ENOTDIR || target == -ELOOP)
        return 0;
    int r = target;
    if (target >= 0 && mask->mode == MASK_READONLY)
        r = bind_read_only(binder, mask, target);
    else if (target >= 0)
        r = bind_stand_in(binder, mask, target, err);
    if (r < 0)
        return error_set(err, r, "cannot mask %s", mask->path);
    note_parents(binder, mask->path);
    return 0;
}

/* Children first, or a pin would be in the way of the next. */
static int pin_parents(struct binder *binder, struct error *err)
{
    strv_sort_unique(&binder->parents);
    for (size_t i = binder->parents.count; i-- > 0;) {
        const char *path = binder->parents.items[i];
        cleanup_fd int fd = open_beneath(binder->alias_fd, path, O_PATH | O_DIRECTORY, 0);
        int r = fd < 0 ? fd : template_cover(&binder->rootfs->base, fd);
        if (r < 0)
            return error_set(err, r, "cannot pin the directory %s", path);
    }
    return 0;
}

static bool needs_bind(const struct mount_entry *mount, const struct mask *mask)
{
    return mount->binds_conceal || mask->mode == MASK_READONLY;
}

int mask_binds_attach_tree(const struct mount_entry *mount, int point_fd, struct rootfs *rootfs, struct error *err)
{
    const struct mask_set *masks = &mount->tree->masks;
    size_t first = 0;
    while (first < masks->count && !needs_bind(mount, &masks->items[first]))
        first++;

    CLEANUP(binder_free) struct binder binder = {mount, rootfs, .alias_fd = -1};
    int r = 0;
    if (first < masks->count) {
        binder.alias_fd = mount_clone(mount->origin_fd, "", mount->tree->kind == STAGED_DIRECT, MOUNT_READ_ONLY);
        r = binder.alias_fd < 0 ? binder.alias_fd : mount_attach(binder.alias_fd, point_fd, "");
        point_fd = binder.alias_fd;
    }
    if (r == 0)
        r = mount_attach(mount->mount_fd, point_fd, "");
    if (r < 0)
        return error_set(err, r, "cannot show %s in the sandbox", mount->path);

    for (size_t i = first; r == 0 && i < masks->count; i++)
        if (needs_bind(mount, &masks->items[i]))
            r = bind_mask(&binder, &masks->items[i], err);
    return r < 0 ? r : pin_parents(&binder, err);
}

int mask_binds_apply_within(const struct mount_entry *mount, const char *path, struct rootfs *rootfs, struct error *err)
{
    const struct mask_set *masks = &mount->tree->masks;
    CLEANUP(binder_free) struct binder binder = {mount, rootfs, .alias_fd = -1};
    int r = 0;
    for (size_t i = 0; r == 0 && i < masks->count; i++)
        if (path_is_within(masks->items[i].path, path))
            r = bind_mask(&binder, &masks->items[i], err);
    /* These are the host's own directories, which the alias does not have, so they are pinned in plain sight. */
    strv_sort_unique(&binder.parents);
    for (size_t i = binder.parents.count; r == 0 && i-- > 0;) {
        const char *parent = binder.parents.items[i];
        if (!path_is_within(parent, path) || string_equal(parent, path))
            continue;
        cleanup_fd int fd = open_beneath(mount->mount_fd, parent, O_PATH | O_DIRECTORY, 0);
        r = fd < 0 ? fd : mount_bind(fd, "", fd, "", true, MOUNT_WRITABLE);
        if (r < 0)
            return error_set(err, r, "cannot pin the directory %s", parent);
    }
    return r;
}
