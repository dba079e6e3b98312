#include "backends/confine/native/mount_list.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "backends/confine/mount_calls.h"
#include "backends/confine/native/mask_binds.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

const struct mount_entry *mount_list_above(const struct mount_list *list, const char *path)
{
    ssize_t index = (ssize_t)list->count - 1;
    while (index >= 0 && !path_is_within(path, list->items[index].path))
        index = list->items[index].above;
    return index < 0 ? NULL : &list->items[index];
}

struct mount_entry *mount_list_add(struct mount_list *list, enum view_access access, const char *path)
{
    const struct mount_entry *above = mount_list_above(list, path);
    return ARRAY_APPEND(list, (struct mount_entry){access, path, above ? above - list->items : -1, .origin_fd = -1,
                                                   .mount_fd = -1, .source_fd = -1});
}

/* Whether it shows files of the host themselves, not a layer over them. */
static bool shows_host(const struct mount_entry *mount)
{
    return mount->access == VIEW_READ || mount->access == VIEW_WRITE ||
           (mount->access == VIEW_STAGED && mount->tree->kind == STAGED_DIRECT);
}

bool mount_list_may_show_sockets(const struct mount_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct stat status;
        if (shows_host(&list->items[i]) && (fstat(list->items[i].origin_fd, &status) < 0 || !S_ISREG(status.st_mode)))
            return true;
    }
    return false;
}

static bool is_directory(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Nothing is ever created in the host's own directories or in a source. */
static bool may_create(const struct mount_list *list, const struct mount_entry *mount)
{
    return mount->above < 0 || list->items[mount->above].access == VIEW_PRIVATE ||
           list->items[mount->above].access == VIEW_HIDDEN;
}

/* A covering directory is a new one each time, since a deeper entry may need its mount point there. */
static int attach_cover(struct mount_entry *mount, struct rootfs *rootfs)
{
    cleanup_fd int target = open_beneath(rootfs->root_fd, mount->path + 1, O_PATH | O_NOFOLLOW, 0);
    if (target < 0)
        return target == -ENOENT || target == -ENOTDIR || target == -ELOOP || target == -EACCES ? 0 : target;
    if (!is_directory(target))
        return template_cover(&rootfs->base, target);
    cleanup_fd int empty = rootfs_scratch_directory(rootfs, 0111);
    mount->mount_fd = empty < 0 ? empty : mount_clone(empty, "", false, MOUNT_WRITABLE);
    return mount->mount_fd < 0 ? mount->mount_fd : mount_attach(mount->mount_fd, target, "");
}

/* Whatever a command has left under this name stays, but for a link: that may be an earlier view's. */
static void make_link(const struct mount_entry *link, const struct rootfs *rootfs)
{
    const char *name = strrchr(link->path, '/') + 1;
    cleanup_free char *parent = xmemdup(link->path, (size_t)MAX(name - 1 - link->path, 1));
    cleanup_fd int parent_fd = open_beneath(rootfs->root_fd, parent + 1, O_PATH | O_DIRECTORY, 0);
    if (parent_fd == -ENOENT)
        parent_fd = mount_point_open(rootfs->root_fd, parent, true, true);
    if (symlinkat(link->target, parent_fd, name) == 0 || errno != EEXIST)
        return;
    char text[PATH_MAX] = {0};
    if (readlinkat(parent_fd, name, text, sizeof(text) - 1) > 0 && !string_equal(text, link->target) &&
        unlinkat(parent_fd, name, 0) == 0)
        (void)!symlinkat(link->target, parent_fd, name);
}

static unsigned attributes_of(const struct mount_entry *mount)
{
    if (mount->access == VIEW_DEVICE)
        return MOUNT_DEVICE;
    unsigned attributes = mount->access == VIEW_READ ? MOUNT_READ_ONLY : MOUNT_WRITABLE;
    bool names_device = mount->access == VIEW_WRITE && path_is_within(mount->path, "/dev");
    return names_device ? attributes & ~(unsigned)MOUNT_ATTR_NODEV : attributes;
}

static int attach_mount(struct mount_entry *mount, bool create, struct rootfs *rootfs, struct error *err)
{
    cleanup_fd int point = mount_point_open(rootfs->root_fd, mount->path, is_directory(mount->origin_fd), create);
    if (point < 0)
        return error_set(err, point, "cannot make a place for %s in the sandbox", mount->path);
    mount->mount_fd = mount_clone(mount->origin_fd, "", shows_host(mount), attributes_of(mount));
    if (mount->mount_fd < 0)
        return error_set(err, mount->mount_fd, "cannot show %s in the sandbox", mount->path);
    if (mount->share_fd) {
        fd_close(mount->share_fd);
        *mount->share_fd = fcntl(mount->mount_fd, F_DUPFD_CLOEXEC, 0);
        if (*mount->share_fd < 0)
            return error_set(err, -errno, "cannot keep the mount of %s", mount->path);
    }
    if (mount->access == VIEW_STAGED)
        return mask_binds_attach_tree(mount, point, rootfs, err);
    int r = mount_attach(mount->mount_fd, point, "");
    return r < 0 ? error_set(err, r, "cannot show %s in the sandbox", mount->path) : 0;
}

/* A path of the host inside a tree shows what the tree's masks conceal, so they are applied once more. */
static int mask_host_path(const struct mount_list *list, const struct mount_entry *mount, struct rootfs *rootfs,
                          struct error *err)
{
    for (ssize_t index = mount->above; index >= 0; index = list->items[index].above) {
        const struct mount_entry *tree = &list->items[index];
        if (tree->access == VIEW_STAGED)
            return mask_binds_apply_within(tree, mount->path + strlen(tree->path) + 1, rootfs, err);
    }
    return 0;
}

int mount_list_attach(struct mount_list *list, struct rootfs *rootfs, struct error *err)
{
    int r = 0;
    for (struct mount_entry *mount = list->items; r == 0 && mount < list->items + list->count; mount++) {
        if (mount->access == VIEW_HIDDEN && (r = attach_cover(mount, rootfs)) < 0)
            return error_set(err, r, "cannot hide %s", mount->path);
        if (mount->access == VIEW_LINK && may_create(list, mount))
            make_link(mount, rootfs);
        if (mount->origin_fd >= 0)
            r = attach_mount(mount, may_create(list, mount), rootfs, err);
        if (r == 0 && mount->access == VIEW_WRITE)
            r = mask_host_path(list, mount, rootfs, err);
    }
    for (const struct mount_entry *mount = list->items; r == 0 && mount < list->items + list->count; mount++)
        if (mount->access == VIEW_HIDDEN && mount->mount_fd >= 0 && (r = mount_seal(mount->mount_fd)) < 0)
            return error_set(err, r, "cannot hide %s", mount->path);
    return r;
}

void mount_list_name_writable(const struct mount_list *list, struct strv *out)
{
    for (const struct mount_entry *mount = list->items; mount < list->items + list->count; mount++)
        if (mount->origin_fd >= 0 && mount->access != VIEW_READ && mount->access != VIEW_DEVICE)
            strv_take(out, xasprintf("%s%s", mount->path, shows_host(mount) ? "/" : ""));
}

void mount_list_free(struct mount_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].target);
        fd_close(&list->items[i].origin_fd);
        fd_close(&list->items[i].mount_fd);
        fd_close(&list->items[i].source_fd);
    }
    free(list->items);
    *list = (struct mount_list){0};
}
