#include "backends/confine/bwrap/home.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/mount_calls.h"
#include "backends/sys/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

struct home {
    const struct view *view;
    const char *path; /* the directory that the borrowed entries lie beneath */
    bool is_elsewhere;
    char *uppers;
    char *whiteouts;       /* a layer that conceals what the view hides; NULL without overlays */
    struct strv obstacles; /* a directory that holds one of these is shown entry by entry */
};

static void home_free(struct home *home)
{
    free(home->uppers);
    free(home->whiteouts);
    strv_free(&home->obstacles);
}

/* For what lies beneath `top`. A file that gets a copy stays, for that to be mounted on. */
static int build_whiteouts(struct home *home, const char *top, struct mounts *mounts, struct error *err)
{
    cleanup_mask_set struct mask_set masks = {0};
    VIEW_EACH_BENEATH (entry, home->view, top) {
        char *relative = entry->path + strlen(home->path) + 1;
        bool is_covered = masks.count > 0 && path_is_within(relative, masks.items[masks.count - 1].path);
        if (entry->access == VIEW_HIDDEN && entry->type != 0 && !entry->content && !is_covered)
            mask_set_add(&masks, &(struct mask){.path = relative, .mode = MASK_HIDE});
    }
    mask_set_sort(&masks);
    free(home->whiteouts);
    home->whiteouts = mounts_make_directory(mounts, "whiteouts");
    cleanup_fd int home_fd = open(home->path[0] ? home->path : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    cleanup_fd int layer_fd = open(home->whiteouts, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (home_fd < 0 || layer_fd < 0)
        return error_set(err, -errno, "cannot hide the credentials in %s", home->path);
    return mask_layer_build(&masks, home_fd, layer_fd, err);
}

/* The directory that takes the writes to `path`, or NULL. */
static char *make_upper(const struct home *home, const char *path)
{
    cleanup_buffer struct buffer upper = {0};
    buffer_printf(&upper, "%s/", home->uppers);
    for (const char *c = home->is_elsewhere ? path : path + strlen(home->path) + 1; *c; c++)
        buffer_printf(&upper, *c == '/' || *c == '%' ? "%%%02x" : "%c", *c);
    return mkdir(upper.data, 0700) < 0 && errno != EEXIST ? NULL : buffer_take(&upper);
}

/* Returns false if the overlay would have no upper directory. */
static bool add_overlay(const struct home *home, struct mounts *mounts, const char *path)
{
    const char *relative = path + strlen(home->path) + 1;
    char *upper = make_upper(home, path);
    if (!upper)
        return false;
    struct mount *mount = mounts_add(mounts, MOUNT_OVERLAY, path, NULL);
    strv_add(&mount->lowers, path);
    cleanup_free char *whiteouts = xasprintf("%s/%s", home->whiteouts, relative);
    if (access(whiteouts, F_OK) == 0)
        strv_add(&mount->lowers, whiteouts);
    mount->upper = upper;
    mount->work = mounts_make_directory(mounts, "work");
    return true;
}

static bool holds_obstacle(const struct home *home, const char *directory)
{
    STRV_EACH (path, &home->obstacles)
        if (path_is_within(path, directory))
            return true;
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the deepest obstacle */
static void add_path(const struct home *home, struct mounts *mounts, const char *path)
{
    struct stat status;
    if (view_find(home->view, path)->access != VIEW_BORROWED || lstat(path, &status) < 0)
        return;
    if (S_ISLNK(status.st_mode)) {
        cleanup_free char *target = realpath(path, NULL);
        if (target)
            mounts_add(mounts, MOUNT_SYMLINK, path, target);
    } else if (S_ISDIR(status.st_mode) && (access(path, R_OK | X_OK) < 0 || holds_obstacle(home, path))) {
        cleanup_strv struct strv names = {0};
        (void)directory_names(AT_FDCWD, path, &names);
        STRV_EACH (name, &names) {
            cleanup_free char *child = xasprintf("%s/%s", path, name);
            add_path(home, mounts, child);
        }
    } else if (S_ISREG(status.st_mode) ||
               (S_ISDIR(status.st_mode) && !(home->whiteouts && add_overlay(home, mounts, path)))) {
        mounts_add(mounts, MOUNT_READ, path, path);
    }
}

static bool lies_in_borrowed(const struct view *view, const struct view_entry *entry)
{
    const struct view_entry *under = view_find_under(view, entry);
    return under && under->access == VIEW_BORROWED;
}

/* Without an overlay it is read-only, and a cache is empty. */
static int add_elsewhere(struct home *home, struct mounts *mounts, const struct view_entry *entry, struct error *err)
{
    cleanup_free char *parent = xmemdup(entry->path, path_parent_length(entry->path));
    home->path = parent;
    home->is_elsewhere = true;
    int r = home->whiteouts ? build_whiteouts(home, entry->path, mounts, err) : 0;
    cleanup_free char *empty = !home->whiteouts && entry->reason == REASON_CACHE ? make_upper(home, entry->path) : NULL;
    if (empty)
        mounts_add(mounts, MOUNT_PRIVATE, entry->path, empty);
    else if (r >= 0)
        add_path(home, mounts, entry->path);
    home->path = NULL;
    return r;
}

int bwrap_borrow_home(struct mounts *mounts, bool overlays, struct error *err)
{
    const struct sandbox *sandbox = mounts->sandbox;
    const struct view *view = &sandbox->plan.view;
    CLEANUP(home_free) struct home home = {.view = view, .path = view_home(view)->path};
    home.uppers = xasprintf("%s/%s/uppers", sandbox->plan.store, sandbox->staging.home_upper);
    if (mkdir(home.uppers, 0700) < 0 && errno != EEXIST)
        return error_set(err, -errno, "cannot prepare the workspace's home");

    /* With no overlay, a directory that holds a credential store stays writable this way. Other secrets get covers. */
    VIEW_EACH (entry, view)
        if (entry->access == VIEW_STAGED || (!overlays && entry->reason == REASON_STORE))
            strv_add(&home.obstacles, entry->path);
    if (overlays) {
        /* One layer may not lie beneath another. */
        cleanup_free char *scratch = realpath(mounts->scratch, NULL);
        strv_add(&home.obstacles, scratch ?: mounts->scratch);
        /* Without privilege, a directory with a mount beneath it cannot be a lower layer. */
        mount_points_list("/proc/self", &home.obstacles);
    }
    int r = overlays ? build_whiteouts(&home, home.path, mounts, err) : 0;
    if (r < 0)
        return r;
    VIEW_EACH_BENEATH (entry, view, home.path)
        if (entry->access == VIEW_BORROWED && (overlays || entry->reason != REASON_CACHE) &&
            !lies_in_borrowed(view, entry))
            add_path(&home, mounts, entry->path);
    VIEW_EACH (entry, view)
        if (r >= 0 && view_borrows_elsewhere(view, entry) && !lies_in_borrowed(view, entry))
            r = add_elsewhere(&home, mounts, entry, err);
    return r;
}
