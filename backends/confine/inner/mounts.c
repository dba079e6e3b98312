#include "backends/confine/inner/mounts.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/file_copy.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* Something that cannot be opened. */
static char *mounts_cover(const struct mounts *mounts, bool directory)
{
    return xasprintf("%s/%s", mounts->scratch, directory ? "covered-directory" : "covered-file");
}

int mounts_open(struct mounts *mounts, const struct sandbox *sandbox, struct error *err)
{
    const struct plan *plan = &sandbox->plan;
    if (!plan->store)
        return error_raise(err, ERROR_UNAVAILABLE, "backend %s cannot reach a layer in memory",
                           backend_names[plan->backend]);
    mounts->sandbox = sandbox;
    /* The worker deletes this directory once the session is over. */
    mounts->scratch = xasprintf("%s/%s/XXXXXX", plan->store, sandbox->staging.home_work);
    if (!mkdtemp(mounts->scratch))
        return error_set(err, -errno, "cannot make %s", mounts->scratch);

    cleanup_free char *file = mounts_cover(mounts, false);
    cleanup_free char *directory = mounts_cover(mounts, true);
    if (mknod(file, S_IFREG, 0) < 0 || mkdir(directory, S_IXUSR) < 0)
        return error_set(err, -errno, "cannot write in %s", mounts->scratch);
    return 0;
}

/* A failure shows when the tool tries to mount it. */
char *mounts_make_directory(const struct mounts *mounts, const char *name)
{
    char *path = xasprintf("%s/%s-%zu", mounts->scratch, name, mounts->count);
    mkdir(path, 0700);
    return path;
}

struct mount *mounts_add(struct mounts *mounts, enum mount_kind kind, const char *target, const char *source)
{
    return ARRAY_APPEND(mounts, (struct mount){.kind = kind,
                                               .target = xstrdup(target),
                                               .source = xstrdup_or_null(source),
                                               .order = mounts->count});
}

/* The deepest mount at or above `path` among the first `count`; of two at one place, the later. */
static const struct mount *mount_above(const struct mounts *mounts, size_t count, const char *path)
{
    const struct mount *found = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct mount *mount = &mounts->items[i];
        if (path_is_within(path, mount->target) && (!found || strlen(mount->target) >= strlen(found->target)))
            found = mount;
    }
    return found;
}

/* The cover of a directory is empty, but for the mount points of what the policy grants beneath it. */
static void cover_if_shown(struct mounts *mounts, const char *path)
{
    const struct mount *above = mount_above(mounts, mounts->count, path);
    struct stat status;
    if (!above || above->kind == MOUNT_SYMLINK || !string_equal(above->source, above->target) ||
        stat(path, &status) < 0)
        return;
    bool holds_mounts = false;
    for (size_t i = 0; i < mounts->count; i++)
        holds_mounts |= path_is_within(mounts->items[i].target, path) && !string_equal(mounts->items[i].target, path);
    cleanup_free char *cover =
        holds_mounts ? mounts_make_directory(mounts, "cover") : mounts_cover(mounts, S_ISDIR(status.st_mode));
    mounts_add(mounts, holds_mounts ? MOUNT_PRIVATE : MOUNT_READ, path, cover);
}

/* The tool makes a missing mount point, and would follow a link that a command has left on the way to it. */
static int clear_the_way(const char *root, const char *relative, mode_t type, bool create)
{
    cleanup_free char *components = xstrdup(relative);
    cleanup_fd int fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char *rest = components; fd >= 0 && rest;) {
        const char *name = strsep(&rest, "/");
        bool wants_directory = rest || type == S_IFDIR;
        struct stat status;
        bool exists = fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
        bool for_link = !rest && type == S_IFLNK;
        if (exists && (for_link || (status.st_mode & S_IFMT) != (wants_directory ? S_IFDIR : S_IFREG))) {
            if (unlinkat(fd, name, S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0) < 0)
                return -errno;
            exists = false;
        }
        if (!exists && (!create || for_link))
            return 0;
        if (!exists && (wants_directory ? mkdirat(fd, name, 0755) : mknodat(fd, name, S_IFREG | 0644, 0)) < 0)
            return -errno;
        cleanup_fd int parent = TAKE_FD(fd);
        fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC | (wants_directory ? O_DIRECTORY : 0));
    }
    return fd < 0 ? -errno : 0;
}

static int prepare_mount_point(const struct mounts *mounts, size_t index, struct error *err)
{
    const struct mount *mount = &mounts->items[index];
    const struct mount *above = mount_above(mounts, index, mount->target);
    if (!above || string_equal(above->target, mount->target))
        return 0;
    cleanup_free char *home = xasprintf("%s/%s", mounts->sandbox->plan.store, mounts->sandbox->staging.home_upper);
    bool in_home_overlay = above->kind == MOUNT_OVERLAY && path_is_within(above->upper, home);
    if (above->kind != MOUNT_PRIVATE && !in_home_overlay)
        return 0;
    struct stat status;
    mode_t type = S_IFLNK;
    if (mount->kind != MOUNT_SYMLINK)
        type = !mount->source || (stat(mount->source, &status) == 0 && S_ISDIR(status.st_mode)) ? S_IFDIR : S_IFREG;
    int r = clear_the_way(in_home_overlay ? above->upper : above->source, mount->target + strlen(above->target) + 1,
                          type, !in_home_overlay);
    return r < 0 ? error_set(err, r, "cannot make the mount point %s", mount->target) : 0;
}

static int compare_mounts(const void *left, const void *right)
{
    const struct mount *a = left;
    const struct mount *b = right;
    int order = strcmp(a->target, b->target);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

static int add_private(struct mounts *mounts, const struct view_entry *entry, struct error *err)
{
    const struct staging *staging = &mounts->sandbox->staging;
    /* Every tool makes these by itself. */
    if (entry->reason == REASON_KERNEL || path_is_within(entry->path, "/dev"))
        return 0;
    bool is_home = entry->reason != REASON_TEMPORARY;
    const char *in_store = is_home                                 ? staging->home_upper
                           : string_equal(entry->path, "/tmp")     ? staging->tmp
                           : string_equal(entry->path, "/var/tmp") ? staging->var_tmp
                                                                   : NULL;
    cleanup_free char *source =
        in_store ? xasprintf("%s/%s%s", mounts->sandbox->plan.store, in_store, is_home ? "/root" : "") : NULL;
    if (is_home && source && mkdir(source, 0700) < 0 && errno != EEXIST)
        return error_set(err, -errno, "cannot make the workspace's home");
    mounts_add(mounts, source ? MOUNT_PRIVATE : MOUNT_TMPFS, entry->path, source);
    return 0;
}

/* A command may change its copy of the home's settings, as it may the rest of its home. */
static int add_copy(struct mounts *mounts, const struct view_entry *entry, struct error *err)
{
    const struct sandbox *sandbox = mounts->sandbox;
    bool is_kept = file_copy_is_writable(&sandbox->plan.view, entry);
    cleanup_free char *home = xasprintf("%s/%s", sandbox->plan.store, sandbox->staging.home_upper);
    cleanup_free char *source = NULL;
    int r = file_copy_keep(entry, is_kept ? home : mounts->scratch, &source);
    if (r < 0)
        return error_set(err, r, "cannot make the sandbox's copy of %s", entry->path);
    mounts_add(mounts, is_kept ? MOUNT_WRITE : MOUNT_READ, entry->path, source);
    return 0;
}

static int add_entry(struct mounts *mounts, const struct view_entry *entry, struct error *err)
{
    if (entry->content && entry->access != VIEW_ABSENT)
        return add_copy(mounts, entry, err);
    switch (entry->access) {
    case VIEW_PRIVATE:
        return add_private(mounts, entry, err);
    case VIEW_LINK:
        mounts_add(mounts, MOUNT_SYMLINK, entry->path, entry->target);
        break;
    case VIEW_SYSTEM:
    case VIEW_READ:
    case VIEW_WRITE:
        if (access(entry->path, entry->access == VIEW_SYSTEM ? X_OK : F_OK) == 0)
            mounts_add(mounts, entry->access == VIEW_WRITE ? MOUNT_WRITE : MOUNT_READ, entry->path, entry->path);
        break;
    case VIEW_DEVICE:
        mounts_add(mounts, MOUNT_DEVICE_NODE, entry->path, entry->path);
        break;
    case VIEW_STAGED:
        return mounts_add_tree(mounts, sandbox_tree_at(mounts->sandbox, entry->path), err);
    case VIEW_ABSENT:
    case VIEW_BORROWED:
    case VIEW_HIDDEN:
        break;
    }
    return 0;
}

int mounts_render(struct mounts *mounts, struct error *err)
{
    const struct plan *plan = &mounts->sandbox->plan;
    int r = 0;
    VIEW_EACH (entry, &plan->view)
        if ((r = add_entry(mounts, entry, err)) < 0)
            return r;
    /* Afterwards, since a cover depends on what is mounted beneath it. */
    VIEW_EACH (entry, &plan->view)
        if (entry->access == VIEW_HIDDEN && entry->type != 0 && mounts->count <= LIMIT_TOOL_MOUNTS)
            cover_if_shown(mounts, entry->path);
    if (mounts->count > LIMIT_TOOL_MOUNTS) {
        error_format_kind(err, ERROR_UNAVAILABLE, "these masks would take backend %s more than %d mounts",
                          backend_names[plan->backend], LIMIT_TOOL_MOUNTS);
        return error_negative(error_hint(err, "use --backend native, or mask whole directories"));
    }

    qsort(mounts->items, mounts->count, sizeof(struct mount), compare_mounts);
    for (size_t i = 1; i < mounts->count; i++)
        mounts->items[i - 1].is_covered = string_equal(mounts->items[i - 1].target, mounts->items[i].target);
    for (size_t i = 0; r >= 0 && i < mounts->count; i++)
        r = prepare_mount_point(mounts, i, err);
    return r;
}
