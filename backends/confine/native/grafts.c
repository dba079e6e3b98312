#include "backends/confine/native/grafts.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/native/mask_binds.h"
#include "backends/confine/native/mounts.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

struct graft *grafts_add(struct grafts *grafts, enum graft_kind kind, const char *path, int origin_fd)
{
    grafts->items = array_reserve(grafts->items, &grafts->capacity, grafts->count + 1, sizeof(*grafts->items));
    struct graft *graft = &grafts->items[grafts->count++];
    *graft =
        (struct graft){.kind = kind, .path = xstrdup(path), .origin_fd = origin_fd, .mount_fd = -1, .source_fd = -1};
    return graft;
}

/* A directory sorts before everything beneath it. */
static int compare_grafts(const void *a, const void *b)
{
    const struct graft *left = a;
    const struct graft *right = b;
    int order = strcmp(left->path, right->path);
    return order ? order : (int)left->kind - (int)right->kind;
}

static const struct graft *find_among(const struct graft *items, size_t count, const char *path)
{
    const struct graft *found = NULL;
    for (size_t i = 0; i < count; i++)
        if (path_is_within(path, items[i].path) && (!found || compare_grafts(&items[i], found) > 0))
            found = &items[i];
    return found;
}

const struct graft *grafts_find(const struct grafts *grafts, const char *path)
{
    return find_among(grafts->items, grafts->count, path);
}

bool graft_shows_host(const struct graft *graft)
{
    return graft->kind == GRAFT_READ || graft->kind == GRAFT_WRITE ||
           (graft->kind == GRAFT_TREE && graft->tree->kind == STAGED_DIRECT);
}

bool grafts_may_show_sockets(const struct grafts *grafts)
{
    for (size_t i = 0; i < grafts->count; i++) {
        struct stat status;
        if (graft_shows_host(&grafts->items[i]) &&
            (fstat(grafts->items[i].origin_fd, &status) < 0 || !S_ISREG(status.st_mode)))
            return true;
    }
    return false;
}

static bool is_directory(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISDIR(status.st_mode);
}

/* A covering directory is a new one each time, since a deeper graft may need its mount point there. */
static int attach_cover(struct graft *graft, struct rootfs *rootfs)
{
    cleanup_fd int target = open_beneath(rootfs->root_fd, graft->path + 1, O_PATH | O_NOFOLLOW, 0);
    if (target < 0)
        return target == -ENOENT || target == -ENOTDIR || target == -ELOOP ? 0 : target;
    if (!is_directory(target))
        return template_cover(&rootfs->base, target);
    cleanup_fd int empty = rootfs_scratch_directory(rootfs, 0111);
    graft->mount_fd = empty < 0 ? empty : mount_clone(empty, "", false, MOUNT_WRITABLE);
    return graft->mount_fd < 0 ? graft->mount_fd : mount_attach(graft->mount_fd, target, "");
}

static unsigned attributes_of(const struct graft *graft)
{
    unsigned attributes = graft->kind == GRAFT_READ ? MOUNT_READ_ONLY : MOUNT_WRITABLE;
    bool names_device = graft->kind == GRAFT_WRITE && path_is_within(graft->path, "/dev");
    return names_device ? attributes & ~(unsigned)MOUNT_ATTR_NODEV : attributes;
}

static int attach_mount(struct graft *graft, const struct graft *above, struct rootfs *rootfs, struct error *err)
{
    /* Nothing is ever created in the host's own directories or in a source. */
    bool create = !above || above->kind == GRAFT_PRIVATE || above->kind == GRAFT_COVER;
    cleanup_fd int point = mount_point_open(rootfs->root_fd, graft->path, is_directory(graft->origin_fd), create);
    if (point < 0)
        return error_set(err, point, "cannot make a place for %s in the sandbox", graft->path);
    graft->mount_fd = mount_clone(graft->origin_fd, "", graft_shows_host(graft), attributes_of(graft));
    if (graft->mount_fd < 0)
        return error_set(err, graft->mount_fd, "cannot show %s in the sandbox", graft->path);
    if (graft->share_fd) {
        fd_close(graft->share_fd);
        *graft->share_fd = fcntl(graft->mount_fd, F_DUPFD_CLOEXEC, 0);
        if (*graft->share_fd < 0)
            return error_set(err, -errno, "cannot keep the mount of %s", graft->path);
    }
    if (graft->kind == GRAFT_TREE)
        return mask_binds_attach_tree(graft, point, rootfs, err);
    int r = mount_attach(graft->mount_fd, point, "");
    if (r < 0)
        return error_set(err, r, "cannot show %s in the sandbox", graft->path);
    return 0;
}

/* A path of the host inside a tree shows what the tree's masks conceal, so they are applied once more. */
static int mask_host_path(const struct grafts *grafts, const struct graft *graft, struct rootfs *rootfs,
                          struct error *err)
{
    for (const struct graft *tree = grafts->items; tree < graft; tree++) {
        if (tree->kind != GRAFT_TREE || !path_is_within(graft->path, tree->path))
            continue;
        int r = mask_binds_apply_within(tree, graft->path + strlen(tree->path) + 1, rootfs, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int grafts_attach(struct grafts *grafts, struct rootfs *rootfs, struct error *err)
{
    qsort(grafts->items, grafts->count, sizeof(*grafts->items), compare_grafts);
    for (size_t i = 0; i < grafts->count; i++) {
        struct graft *graft = &grafts->items[i];
        int r = graft->kind == GRAFT_COVER ? attach_cover(graft, rootfs) : 0;
        if (r < 0)
            return error_set(err, r, "cannot hide %s", graft->path);
        if (graft->kind != GRAFT_COVER)
            r = attach_mount(graft, find_among(grafts->items, i, graft->path), rootfs, err);
        if (r == 0 && graft->kind == GRAFT_WRITE)
            r = mask_host_path(grafts, graft, rootfs, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int grafts_seal_covers(const struct grafts *grafts, struct error *err)
{
    for (size_t i = 0; i < grafts->count; i++) {
        const struct graft *graft = &grafts->items[i];
        int r = graft->kind == GRAFT_COVER && graft->mount_fd >= 0 ? mount_seal(graft->mount_fd) : 0;
        if (r < 0)
            return error_set(err, r, "cannot hide %s", graft->path);
    }
    return 0;
}

/* A Landlock rule holds for all that lies beneath, other mounts too. Without the right to the sockets there, a run
 * still reaches those that it made itself, but not those of the workspace's other runs. */
static uint64_t rights_at(const struct grafts *grafts, const char *path)
{
    for (size_t i = 0; i < grafts->count; i++) {
        const struct graft *graft = &grafts->items[i];
        if (graft_shows_host(graft) && graft->kind != GRAFT_WRITE && path_is_within(graft->path, path) &&
            is_directory(graft->mount_fd))
            return LANDLOCK_GRANT_WRITE & ~LANDLOCK_FS_RESOLVE_UNIX;
    }
    return LANDLOCK_GRANT_WRITE;
}

int grafts_allow(const struct grafts *grafts, const struct landlock *landlock, struct strv *writable)
{
    int r = 0;
    for (const char *const *path = rootfs_private_directories; r == 0 && *path; path++) {
        strv_add(writable, *path);
        if (landlock && !grafts_find(grafts, *path))
            r = landlock_allow_path(landlock, *path, rights_at(grafts, *path));
    }
    for (size_t i = 0; r == 0 && i < grafts->count; i++) {
        const struct graft *graft = &grafts->items[i];
        if (graft->kind == GRAFT_READ || graft->kind == GRAFT_COVER)
            continue;
        strv_take(writable, xasprintf("%s%s", graft->path, graft_shows_host(graft) ? "/" : ""));
        if (landlock)
            r = landlock_allow_fd(landlock, graft->mount_fd, rights_at(grafts, graft->path));
    }
    return r;
}

void grafts_free(struct grafts *grafts)
{
    for (size_t i = 0; i < grafts->count; i++) {
        free(grafts->items[i].path);
        fd_close(&grafts->items[i].origin_fd);
        fd_close(&grafts->items[i].mount_fd);
        fd_close(&grafts->items[i].source_fd);
    }
    free(grafts->items);
    *grafts = (struct grafts){0};
}
