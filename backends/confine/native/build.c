#include "backends/confine/native/build.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/file_copy.h"
#include "backends/confine/mount_calls.h"
#include "backends/confine/native/namespaces.h"
#include "backends/sys/beneath.h"
#include "backends/sys/privilege.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

static int open_in_store(const struct native_build *build, const char *path, struct error *err)
{
    int fd = open_beneath(build->store_fd, path, O_PATH | O_DIRECTORY, 0);
    return fd < 0 ? error_set(err, fd, "cannot open the workspace's directory %s", path) : fd;
}

int build_mount_overlay(struct native_build *build, const int *lowers, size_t lower_count, const char *upper,
                        const char *work, int *ret_context_fd, struct error *err)
{
    const char *obstacle = namespaces_overlay_obstacle(geteuid());
    if (obstacle)
        return error_raise(err, ERROR_UNAVAILABLE, "%s", obstacle);
    cleanup_fd int upper_fd = open_in_store(build, upper, err);
    cleanup_fd int work_fd = upper_fd < 0 ? upper_fd : open_in_store(build, work, err);
    int r = work_fd < 0 ? work_fd : capabilities_switch(true, err);
    if (r < 0)
        return r;
    cleanup_fd int place = rootfs_scratch_directory(&build->rootfs, 0700);
    cleanup_fd int fd = place < 0 ? place : mount_overlay(place, "merged", lowers, lower_count, upper_fd, work_fd);
    int context_fd = fd < 0 || !ret_context_fd ? fd : or_errno(fspick(fd, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC));
    if (ret_context_fd)
        *ret_context_fd = MAX(context_fd, -1);
    r = capabilities_switch(false, err);
    if (r < 0)
        return r;
    return context_fd < 0 ? error_set(err, context_fd, "cannot mount an overlay") : TAKE_FD(fd);
}

int build_open_shared(struct native_build *build, enum shared_part part, const char *path, struct error *err)
{
    if (!build->sandbox->plan.joins && build->shared.fds[part] < 0)
        return open_in_store(build, path, err);
    if (build->shared.fds[part] < 0)
        return error_raise(err, ERROR_BUSY, "the workspace's live runs were started with another layout");
    return TAKE_FD(build->shared.fds[part]);
}

static int open_temporary(struct native_build *build, struct mount_entry *mount, struct error *err)
{
    bool is_tmp = string_equal(mount->path, "/tmp");
    const char *in_store = is_tmp ? build->sandbox->staging.tmp : build->sandbox->staging.var_tmp;
    if (!in_store) {
        int fd = rootfs_private_directory(&build->rootfs, S_ISVTX | 0777);
        return fd < 0 ? error_set(err, fd, "cannot make a private %s", mount->path) : fd;
    }
    enum shared_part part = is_tmp ? SHARED_TMP : SHARED_VAR_TMP;
    mount->share_fd = &build->shared.fds[part];
    return build_open_shared(build, part, in_store, err);
}

/* The host may have changed since the view was built. What is gone is left out, which only shows less. */
static void add_host_path(struct native_build *build, int host_fd, const struct view_entry *entry,
                          enum view_access access)
{
    cleanup_fd int fd = open_beneath(host_fd, entry->path + 1, O_PATH | O_NOFOLLOW, 0);
    struct stat status;
    int r = fd < 0 ? fd : fstat(fd, &status) < 0 ? -errno : 0;
    if (entry->access == VIEW_BORROWED && (r < 0 || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)))) {
        char *target = r == 0 && S_ISLNK(status.st_mode) ? realpath(entry->path, NULL) : NULL;
        if (target)
            mount_list_add(&build->mounts, VIEW_LINK, entry->path)->target = target;
    } else if (r < 0 || S_ISLNK(status.st_mode)) {
        strv_take(&build->sandbox->ready.warnings,
                  xasprintf("%s is left out: %s", entry->path, strerror(r < 0 ? -r : ELOOP)));
    } else if (access != VIEW_DEVICE || S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) {
        mount_list_add(&build->mounts, access, entry->path)->origin_fd = TAKE_FD(fd);
    }
}

/* Without an overlay it is read-only, and a cache is empty. */
static void add_borrowed_elsewhere(struct native_build *build, int host_fd, const struct view_entry *entry)
{
    cleanup_fd int directory_fd = open_beneath(host_fd, entry->path + 1, O_PATH | O_DIRECTORY, 0);
    int *share_fd = NULL;
    int fd = directory_fd < 0 ? directory_fd : elsewhere_open(build, entry->path, directory_fd, &share_fd);
    if (fd >= 0) {
        struct mount_entry *mount = mount_list_add(&build->mounts, VIEW_BORROWED, entry->path);
        mount->origin_fd = fd;
        mount->share_fd = share_fd;
    } else if (entry->reason == REASON_CACHE && (fd = rootfs_private_directory(&build->rootfs, 0700)) >= 0) {
        mount_list_add(&build->mounts, VIEW_PRIVATE, entry->path)->origin_fd = fd;
    } else {
        add_host_path(build, host_fd, entry, VIEW_READ);
    }
}

/* The home's mask layer has the copy already, where a command can also change it. But a sandbox that joins may find a
 * deeper name held by a live process, from before it was concealed. */
static bool layer_has_copy(const struct native_build *build, const struct view_entry *entry)
{
    const struct view *view = &build->sandbox->plan.view;
    return !build->home_is_bound && build->shared.fds[SHARED_HOME_CONTEXT] >= 0 && file_copy_is_writable(view, entry) &&
           (!build->sandbox->plan.joins || path_parent_length(entry->path) == strlen(view_home(view)->path));
}

static int add_copy(struct native_build *build, const struct view_entry *entry, struct error *err)
{
    if (entry->access == VIEW_ABSENT || layer_has_copy(build, entry))
        return 0;
    cleanup_free char *name = xasprintf("%u", build->rootfs.serial++);
    int r = file_copy_write(entry, build->rootfs.scratch_fd, name);
    int fd = r < 0 ? r : open_beneath(build->rootfs.scratch_fd, name, O_PATH, 0);
    if (fd < 0)
        return error_set(err, fd, "cannot make the sandbox's copy of %s", entry->path);
    mount_list_add(&build->mounts, VIEW_READ, entry->path)->origin_fd = fd;
    return 0;
}

static bool needs_cover(const struct native_build *build, const struct view_entry *entry)
{
    const struct mount_entry *above = mount_list_above(&build->mounts, entry->path);
    if (!above || above->access != VIEW_PRIVATE)
        return !above || above->access != VIEW_HIDDEN;
    /* The home's overlay has whiteouts instead, but a new one does not hide a name that a live process holds. */
    return build->sandbox->plan.joins && entry->type != 0 && above->share_fd == &build->shared.fds[SHARED_HOME] &&
           build->shared.fds[SHARED_HOME_CONTEXT] >= 0 && !string_equal(above->path, entry->path);
}

static int add_own_directory(struct native_build *build, const struct view_entry *entry, struct error *err)
{
    struct mount_entry *mount = mount_list_add(&build->mounts, entry->access, entry->path);
    if (entry->access == VIEW_STAGED)
        mount->origin_fd = tree_open(build, mount, err);
    else if (entry->reason == REASON_TEMPORARY)
        mount->origin_fd = open_temporary(build, mount, err);
    else
        mount->origin_fd = home_open(build, mount, err);
    return MIN(mount->origin_fd, 0);
}

static int add_entry(struct native_build *build, int host_fd, const struct view_entry *entry, struct error *err)
{
    if (entry->content)
        return add_copy(build, entry, err);
    switch (entry->access) {
    case VIEW_SYSTEM:
        if (!rootfs_has(&build->rootfs, entry->path))
            add_host_path(build, host_fd, entry, VIEW_READ);
        break;
    case VIEW_PRIVATE:
        return rootfs_has(&build->rootfs, entry->path) ? 0 : add_own_directory(build, entry, err);
    case VIEW_ABSENT:
        break;
    case VIEW_LINK:
        mount_list_add(&build->mounts, VIEW_LINK, entry->path)->target = xstrdup(entry->target);
        break;
    case VIEW_BORROWED:
        if (view_borrows_elsewhere(&build->sandbox->plan.view, entry))
            add_borrowed_elsewhere(build, host_fd, entry);
        else if (build->home_is_bound && entry->reason != REASON_CACHE)
            add_host_path(build, host_fd, entry, VIEW_READ);
        break;
    case VIEW_READ:
    case VIEW_WRITE:
    case VIEW_DEVICE:
        add_host_path(build, host_fd, entry, entry->access);
        break;
    case VIEW_HIDDEN:
        if (needs_cover(build, entry))
            mount_list_add(&build->mounts, VIEW_HIDDEN, entry->path);
        break;
    case VIEW_STAGED:
        return add_own_directory(build, entry, err);
    }
    return 0;
}

int build_list_mounts(struct native_build *build, struct error *err)
{
    int r = capabilities_switch(false, err);
    cleanup_fd int host_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    VIEW_EACH (entry, &build->sandbox->plan.view)
        if (r == 0)
            r = add_entry(build, host_fd, entry, err);
    return r;
}
