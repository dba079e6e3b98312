#include "backends/confine/bwrap/home.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "backends/confine/host/hidden_paths.h"
#include "backends/confine/landlock/home.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

struct home {
    struct mounts *mounts;
    const char *seen_as;
    char *real;
    char *uppers;
    char *whiteouts; /* a layer that hides `hidden`; NULL without overlays */
    struct strv hidden;
    struct strv skipped;   /* the staged trees, which have mounts of their own */
    struct strv obstacles; /* a directory that holds one of these is shown entry by entry */
};

static void home_free(struct home *home)
{
    free(home->real);
    free(home->uppers);
    free(home->whiteouts);
    strv_free(&home->hidden);
    strv_free(&home->skipped);
    strv_free(&home->obstacles);
}

/* Without privilege, a directory with a mount beneath it cannot be a lower layer. */
static void add_mount_points(const char *directory, struct strv *out)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *entry; table && (entry = getmntent(table));)
        if (path_is_within(entry->mnt_dir, directory))
            strv_add(out, entry->mnt_dir);
    if (table)
        endmntent(table);
}

static int build_whiteouts(struct home *home, struct error *err)
{
    cleanup_mask_set struct mask_set masks = {0};
    STRV_EACH (path, &home->hidden) {
        if (!path_is_within(path, home->real) || string_equal(path, home->real))
            continue;
        struct mask mask = {.path = (char *)path + strlen(home->real) + 1, .mode = MASK_HIDE};
        if (!mask_set_find(&masks, mask.path))
            mask_set_add(&masks, &mask);
    }
    home->whiteouts = mounts_make_directory(home->mounts, "whiteouts");
    cleanup_fd int home_fd = open(home->real, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int layer_fd = open(home->whiteouts, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (home_fd < 0 || layer_fd < 0)
        return error_set(err, -errno, "cannot hide the credentials in %s", home->real);
    return mask_layer_build(&masks, home_fd, layer_fd, err);
}

static void add_overlay(const struct home *home, const char *path, const char *target)
{
    const char *relative = path + strlen(home->real) + 1;
    cleanup_buffer struct buffer upper = {0};
    buffer_printf(&upper, "%s/", home->uppers);
    for (const char *c = relative; *c; c++)
        buffer_printf(&upper, *c == '/' || *c == '%' ? "%%%02x" : "%c", *c);
    if (mkdir(upper.data, 0700) < 0 && errno != EEXIST) {
        if (!paths_lie_within(&home->hidden, path))
            mounts_add(home->mounts, MOUNT_READ, target, path);
        return;
    }
    struct mount *mount = mounts_add(home->mounts, MOUNT_OVERLAY, target, NULL);
    strv_add(&mount->lowers, path);
    if (paths_lie_within(&home->hidden, path))
        strv_take(&mount->lowers, xasprintf("%s/%s", home->whiteouts, relative));
    mount->upper = buffer_take(&upper);
    mount->work = mounts_make_directory(home->mounts, "work");
}

static char *as_seen(const struct home *home, const char *path)
{
    return path_is_within(path, home->real) ? xasprintf("%s%s", home->seen_as, path + strlen(home->real))
                                            : xstrdup(path);
}

static void add_linked_identity(const struct home *home, const struct plan *plan)
{
    cleanup_strv struct strv files = {0};
    home_list_linked_identity(plan, &home->hidden, &files);
    STRV_EACH (file, &files) {
        cleanup_free char *target = as_seen(home, file);
        if (!any_path_holds(&home->skipped, file))
            mounts_add(home->mounts, MOUNT_READ, target, file);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the deepest obstacle */
static void add_entry(const struct home *home, const char *relative)
{
    cleanup_free char *named = xasprintf("%s/%s", home->real, relative);
    cleanup_free char *target = xasprintf("%s/%s", home->seen_as, relative);

    cleanup_free char *path = realpath(named, NULL);
    struct stat status;
    if (!path || any_path_holds(&home->hidden, path) || any_path_holds(&home->skipped, named) ||
        stat(path, &status) < 0)
        return;
    if (!string_equal(path, named)) {
        cleanup_free char *text = as_seen(home, path);
        mounts_add(home->mounts, MOUNT_SYMLINK, target, text);
    } else if (S_ISREG(status.st_mode)) {
        mounts_add(home->mounts, MOUNT_READ, target, path);
    } else if (S_ISDIR(status.st_mode) && access(path, R_OK | X_OK) == 0 && !paths_lie_within(&home->obstacles, path)) {
        if (home->whiteouts)
            add_overlay(home, path, target);
        else
            mounts_add(home->mounts, MOUNT_READ, target, path);
    } else if (S_ISDIR(status.st_mode)) {
        cleanup_dir DIR *directory = opendir(path);
        for (const struct dirent *entry; directory && (entry = readdir(directory));) {
            cleanup_free char *child = xasprintf("%s/%s", relative, entry->d_name);
            if (!string_equal(entry->d_name, ".") && !string_equal(entry->d_name, ".."))
                add_entry(home, child);
        }
    }
}

static int survey(struct home *home, const struct sandbox *sandbox, bool overlays, struct error *err)
{
    hidden_paths_collect(&sandbox->plan, &home->hidden);
    for (size_t i = 0; i < sandbox->staging.tree_count; i++)
        strv_add(&home->skipped, sandbox->staging.trees[i].path);
    strv_extend(&home->obstacles, &home->skipped);
    if (!overlays) {
        strv_extend(&home->obstacles, &home->hidden);
        return 0;
    }
    /* One layer may not lie beneath another. */
    paths_add_resolved(&home->obstacles, home->mounts->scratch);
    add_mount_points(home->real, &home->obstacles);
    return build_whiteouts(home, err);
}

int bwrap_add_home(struct mounts *mounts, const struct sandbox *sandbox, bool overlays, struct error *err)
{
    const struct plan *plan = &sandbox->plan;
    int r = mounts_add_private_home(mounts, sandbox, err);
    cleanup_strv struct strv names = {0};
    home_list_shown(plan, &names);
    if (r < 0 || names.count == 0 || string_equal(plan->home, "/"))
        return r;

    CLEANUP(home_free) struct home home = {.mounts = mounts, .seen_as = plan->home, .real = realpath(plan->home, NULL)};
    home.uppers = xasprintf("%s/%s/uppers", plan->store, sandbox->staging.home_upper);
    if (!home.real || (mkdir(home.uppers, 0700) < 0 && errno != EEXIST))
        return error_set(err, -errno, "cannot prepare the workspace's home");
    r = survey(&home, sandbox, overlays, err);
    for (size_t i = 0; r >= 0 && i < names.count; i++)
        if (overlays || !home_is_cache(names.items[i]))
            add_entry(&home, names.items[i]);
    add_linked_identity(&home, plan);
    return r;
}
