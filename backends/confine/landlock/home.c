#include "backends/confine/landlock/home.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "backends/confine/file_copy.h"
#include "backends/sys/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define LIMIT_MIRROR_DEPTH 4

struct mirror {
    const struct view *view;
    const char *private_home;
};

/* What the link for `path` is to lead to: the host's file, or the copy of it. A link to a file that cannot be read
 * would make tools fail where a missing file does not, so those get NULL. */
static char *find_target(const struct mirror *mirror, const char *path)
{
    const struct view_entry *entry = view_find(mirror->view, path);
    cleanup_free char *real = NULL;
    if (!entry || !entry->content || entry->access == VIEW_ABSENT) {
        real = realpath(path, NULL);
        entry = real ? view_find(mirror->view, real) : NULL;
    }
    char *copy = NULL;
    if (entry && entry->content && file_copy_keep(entry, mirror->private_home, &copy) == 0)
        return copy;
    return entry && entry->access == VIEW_HIDDEN ? NULL : TAKE_PTR(real);
}

/* Whatever the command has put under the name stays, but for a link to an absolute path: that is an earlier view's. */
static void remove_old_link(int parent_fd, const char *name, const char *wanted)
{
    char text[PATH_MAX] = {0};
    if (readlinkat(parent_fd, name, text, sizeof(text) - 1) > 0 && text[0] == '/' && !string_equal(text, wanted))
        unlinkat(parent_fd, name, 0);
}

static void make_link(const char *target, int parent_fd, const char *name)
{
    remove_old_link(parent_fd, name, target);
    (void)!symlinkat(target, parent_fd, name);
}

static int make_directory(int parent_fd, const char *name)
{
    remove_old_link(parent_fd, name, NULL);
    mkdirat(parent_fd, name, 0700);
    return openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool leads_to_copy(const struct view *view, const char *directory)
{
    VIEW_EACH_BENEATH (entry, view, directory)
        if (entry->content || entry->reason == REASON_LINK)
            return true;
    return false;
}

/* A directory is made anew and its entries are linked, so that tools can add locks and state to it. So is each one on
 * the way to a copy. With a `depth` of 0 it stays empty. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static void mirror_path(const struct mirror *mirror, const char *path, int depth, int parent_fd, const char *name)
{
    cleanup_free char *real = find_target(mirror, path);
    if (!real)
        return;
    cleanup_strv struct strv names = {0};
    if (directory_names(AT_FDCWD, real, &names) < 0) {
        make_link(real, parent_fd, name);
        return;
    }
    cleanup_fd int fd = make_directory(parent_fd, name);
    for (size_t i = 0; fd >= 0 && depth > 0 && i < names.count; i++) {
        cleanup_free char *child = xasprintf("%s/%s", real, names.items[i]);
        cleanup_free char *target = find_target(mirror, child);
        if (target && depth > 1 && leads_to_copy(mirror->view, target))
            mirror_path(mirror, target, depth - 1, fd, names.items[i]);
        else if (target)
            make_link(target, fd, names.items[i]);
    }
}

static void mirror_entry(const struct mirror *mirror, const struct view_entry *entry, size_t home_length,
                         int private_fd)
{
    cleanup_free char *relative = xstrdup(entry->path + home_length + 1);
    cleanup_fd int parent_fd = fcntl(private_fd, F_DUPFD_CLOEXEC, 0);
    char *name = relative;
    while (parent_fd >= 0 && strchr(name, '/')) {
        cleanup_fd int above_fd = TAKE_FD(parent_fd);
        parent_fd = make_directory(above_fd, strsep(&name, "/"));
    }
    if (parent_fd >= 0)
        mirror_path(mirror, entry->path, entry->reason == REASON_CACHE ? 0 : LIMIT_MIRROR_DEPTH, parent_fd, name);
}

/* Under a grant of the whole home, the view borrows nothing, but tools still look for their settings in $HOME. */
static void mirror_dot_entries(const struct mirror *mirror, const char *home, int private_fd)
{
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, home, &names);
    STRV_EACH (name, &names) {
        cleanup_free char *path = xasprintf("%s/%s", home, name);
        if (name[0] == '.')
            mirror_path(mirror, path, string_equal(name, ".cache") ? 0 : LIMIT_MIRROR_DEPTH, private_fd, name);
    }
}

int home_populate(const struct view *view, const char *private_home, struct error *err)
{
    cleanup_fd int private_fd = open(private_home, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (private_fd < 0)
        return error_set(err, -errno, "cannot open the workspace's home");
    const struct mirror mirror = {view, private_home};
    const char *home = view_home(view)->path;
    if (view_shows_host(view_find(view, home)))
        mirror_dot_entries(&mirror, home, private_fd);
    VIEW_EACH_BENEATH (entry, view, home)
        if (entry->access == VIEW_BORROWED || (entry->content && entry->access != VIEW_ABSENT))
            mirror_entry(&mirror, entry, strlen(home), private_fd);
    return 0;
}
