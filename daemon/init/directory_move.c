#include "daemon/init/directory_move.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "backends/confine/sandbox.h"
#include "backends/sys/beneath.h"
#include "backends/sys/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"

/* NOLINTBEGIN(misc-no-recursion): LIMIT_MOVE_DEPTH bounds every walk */

/* A directory that is open for listing and changing, whatever its mode was. */
struct opened {
    int fd;
    struct stat status;
    bool unlocked; /* its mode was changed, and must be put back */
    struct strv names;
};

static void opened_close(struct opened *opened)
{
    if (opened->unlocked)
        (void)fchmod(opened->fd, opened->status.st_mode & ALLPERMS);
    fd_close(&opened->fd);
    strv_free(&opened->names);
}

static int opened_open(struct opened *opened, struct place at, int depth)
{
    if (depth > LIMIT_MOVE_DEPTH)
        return -ELOOP;
    struct statx mount;
    if (fstatat(at.parent_fd, at.name, &opened->status, AT_SYMLINK_NOFOLLOW) < 0 ||
        statx(at.parent_fd, at.name, AT_SYMLINK_NOFOLLOW, 0, &mount) < 0)
        return -errno;
    if (!S_ISDIR(opened->status.st_mode))
        return -ENOTDIR;
    if (mount.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return -EBUSY;
    if (faccessat(at.parent_fd, at.name, R_OK | W_OK | X_OK, 0) < 0) {
        if (fchmodat(at.parent_fd, at.name, (opened->status.st_mode & ALLPERMS) | S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
            return -errno;
        opened->unlocked = true;
    }
    opened->fd = open_beneath(at.parent_fd, at.name, O_RDONLY | O_DIRECTORY, 0);
    return opened->fd < 0 ? opened->fd : directory_names(opened->fd, ".", &opened->names);
}

static bool is_directory(int dir_fd, const char *name)
{
    struct stat status;
    return fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}

/* Gives the masks of the tree that holds the directory, and returns where in that tree it is. */
static char *find_masks(const struct sandbox *sandbox, struct place at, const struct mask_set **ret_masks)
{
    static const struct mask_set none;
    char parent[PATH_MAX] = {0};
    bool is_known = readlink(fd_path(at.parent_fd).text, parent, sizeof(parent) - 1) >= 0;
    const struct staged_tree *tree = is_known ? staging_tree_of(&sandbox->staging, parent) : NULL;
    *ret_masks = tree ? &tree->masks : &none;
    const char *rest = tree ? parent + strlen(tree->path) : "";
    return path_join(rest + (rest[0] == '/'), at.name);
}

static void copy_attributes(const struct opened *from, int to_fd)
{
    ssize_t size = flistxattr(from->fd, NULL, 0);
    if (size > 0) {
        cleanup_free char *names = xmalloc(XATTR_LIST_MAX);
        cleanup_free char *value = xmalloc(XATTR_SIZE_MAX);
        size = flistxattr(from->fd, names, XATTR_LIST_MAX);
        for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1) {
            ssize_t length = fgetxattr(from->fd, name, value, XATTR_SIZE_MAX);
            if (length >= 0)
                (void)fsetxattr(to_fd, name, value, (size_t)length, 0);
        }
    }
    /* The group may be one that the caller is not in; the twin then keeps the caller's. */
    if (from->status.st_gid != getegid() && fchown(to_fd, (uid_t)-1, from->status.st_gid) < 0)
        errno = 0;
    (void)fchmod(to_fd, from->status.st_mode & ALLPERMS);
    (void)futimens(to_fd, (const struct timespec[]){from->status.st_atim, from->status.st_mtim});
}

static int build_twin(const struct held_call *held, const struct mask_set *masks, const char *path,
                      struct place original, struct place twin, int depth)
{
    CLEANUP(opened_close) struct opened from = {.fd = -1};
    int r = opened_open(&from, original, depth);
    if (r < 0)
        return r;
    if (mkdirat(twin.parent_fd, twin.name, S_IRWXU) < 0)
        return -errno;
    cleanup_fd int to_fd = open_beneath(twin.parent_fd, twin.name, O_RDONLY | O_DIRECTORY, 0);
    if (to_fd < 0)
        return to_fd;

    STRV_EACH (name, &from.names) {
        cleanup_free char *child = xasprintf("%s/%s", path, name);
        if (!held_call_is_waiting(held))
            return -EINTR;
        if (mask_set_find(masks, child))
            continue;
        if (is_directory(from.fd, name))
            r = build_twin(held, masks, child, (struct place){from.fd, name}, (struct place){to_fd, name}, depth + 1);
        else if (linkat(from.fd, name, to_fd, name, 0) < 0 && errno != ENOENT)
            r = -errno;
        if (r < 0)
            return r;
    }
    copy_attributes(&from, to_fd);
    return 0;
}

static void remove_twin(struct place at, int depth)
{
    CLEANUP(opened_close) struct opened twin = {.fd = -1};
    if (opened_open(&twin, at, depth) < 0)
        return;
    STRV_EACH (child, &twin.names)
        if (unlinkat(twin.fd, child, 0) < 0 && errno == EISDIR)
            remove_twin((struct place){twin.fd, child}, depth + 1);
    (void)unlinkat(at.parent_fd, at.name, AT_REMOVEDIR);
}

/* Another process may have added or replaced the file since it was linked; then it has a single name, and must move.
 * Inode numbers cannot tell, as an overlay may give two links different ones. */
static void retire_file(int from_fd, int to_fd, const char *name)
{
    struct stat old;
    struct stat twin;
    if (fstatat(from_fd, name, &old, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    bool has_twin = fstatat(to_fd, name, &twin, AT_SYMLINK_NOFOLLOW) == 0;
    if (has_twin && (old.st_nlink > 1 || twin.st_mtime > old.st_mtime))
        (void)unlinkat(from_fd, name, 0);
    else
        (void)renameat(from_fd, name, to_fd, name);
}

static void retire_original(const struct mask_set *masks, const char *path, struct place original, struct place twin,
                            int depth)
{
    CLEANUP(opened_close) struct opened from = {.fd = -1};
    CLEANUP(opened_close) struct opened to = {.fd = -1};
    if (opened_open(&to, twin, depth) < 0) {
        (void)renameat2(original.parent_fd, original.name, twin.parent_fd, twin.name, RENAME_NOREPLACE);
        return;
    }
    if (opened_open(&from, original, depth) < 0)
        return;
    STRV_EACH (name, &from.names) {
        cleanup_free char *child = xasprintf("%s/%s", path, name);
        if (mask_set_find(masks, child))
            continue;
        if (is_directory(from.fd, name))
            retire_original(masks, child, (struct place){from.fd, name}, (struct place){to.fd, name}, depth + 1);
        else
            retire_file(from.fd, to.fd, name);
    }
    (void)unlinkat(original.parent_fd, original.name, AT_REMOVEDIR);
}

/* NOLINTEND(misc-no-recursion) */

/* The overlay says EXDEV before it looks at the destination, so this spares building a twin for nothing. */
static bool destination_is_occupied(struct place to)
{
    cleanup_fd int fd = open_beneath(to.parent_fd, to.name, O_RDONLY | O_DIRECTORY, 0);
    cleanup_strv struct strv names = {0};
    return fd >= 0 && directory_names(fd, ".", &names) == 0 && names.count > 0;
}

int directory_move(const struct held_call *held, struct place from, struct place to, unsigned flags)
{
    const struct mask_set *masks = NULL;
    cleanup_free char *path = find_masks(held->sandbox, from, &masks);
    if (mask_set_find(masks, path))
        return -EBUSY;
    if (destination_is_occupied(to))
        return -ENOTEMPTY;

    cleanup_free char *name = xasprintf(".sandboxd-rename-%" PRIx64, (uint64_t)monotonic_us());
    const struct place twin = {to.parent_fd, name};
    int r = build_twin(held, masks, path, from, twin, 0);
    if (r == -EPERM || r == -EACCES || r == -ELOOP || r == -EMFILE)
        r = -EXDEV;
    if (r == 0)
        r = or_errno(renameat2(twin.parent_fd, twin.name, to.parent_fd, to.name, flags));
    if (r < 0)
        remove_twin(twin, 0);
    else
        retire_original(masks, path, from, to, 0);
    return r;
}

int directory_lift(const struct held_call *held, struct place place)
{
    const struct mask_set *masks = NULL;
    cleanup_free char *path = find_masks(held->sandbox, place, &masks);
    if (mask_set_find_beneath(masks, path))
        return -EXDEV;
    cleanup_free char *aside = xasprintf(".sandboxd-exchange-%" PRIx64, held->id);
    int r = directory_move(held, place, (struct place){place.parent_fd, aside}, RENAME_NOREPLACE);
    return r < 0 ? r : or_errno(renameat(place.parent_fd, aside, place.parent_fd, place.name));
}
