#include "backends/confine/landlock/home.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "backends/confine/file_copy.h"
#include "backends/sys/beneath.h"
#include "backends/sys/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

#define LIMIT_MIRROR_DEPTH 4

struct mirror {
    const struct view *view;
    const char *home; /* the host's */
    const char *private_home;
    int private_fd;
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
    if (!real || (entry && entry->access == VIEW_HIDDEN))
        return NULL;
    bool is_shown =
        view_shows_host(entry) || (entry && (entry->access == VIEW_STAGED || entry->reason == REASON_KERNEL));
    return is_shown || view_first_beneath(mirror->view, real) ? TAKE_PTR(real) : NULL;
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

/* Removes the links that earlier views have made for `path` and beneath it, and the directories that held nothing else.
 * Returns whether the name is free now. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static bool unmirror(const char *path, int depth, int parent_fd, const char *name)
{
    char text[PATH_MAX] = {0};
    if (readlinkat(parent_fd, name, text, sizeof(text) - 1) > 0) {
        cleanup_free char *real = realpath(path, NULL);
        return string_equal(text, real ?: path) && unlinkat(parent_fd, name, 0) == 0;
    }
    if (errno == ENOENT)
        return true;
    cleanup_fd int fd = open_beneath(parent_fd, name, O_PATH | O_DIRECTORY, 0);
    cleanup_strv struct strv names = {0};
    if (fd < 0 || depth == 0 || access(path, F_OK) < 0 || directory_names(fd, ".", &names) < 0 || names.count == 0)
        return false;
    STRV_EACH (inner, &names) {
        cleanup_free char *child = path_join(path, inner);
        (void)unmirror(child, depth - 1, fd, inner);
    }
    return unlinkat(parent_fd, name, AT_REMOVEDIR) == 0;
}

/* One link, so that a write goes where the view says. Where the command has a directory of that name, or a copy lies
 * beneath, it takes a link for each entry. */
static void mirror_grant(const struct mirror *mirror, const char *path, int parent_fd, const char *name)
{
    cleanup_free char *real = find_target(mirror, path);
    if (real && !leads_to_copy(mirror->view, real) && unmirror(path, LIMIT_MIRROR_DEPTH, parent_fd, name))
        make_link(real, parent_fd, name);
    else
        mirror_path(mirror, path, LIMIT_MIRROR_DEPTH, parent_fd, name);
}

static const char *relative_to_home(const struct mirror *mirror, const char *path)
{
    return path + strlen(mirror->home) + 1;
}

/* Whether a link that is there already leads to it. */
static bool is_found(const struct mirror *mirror, const struct view_entry *entry)
{
    cleanup_free char *inside = path_join(mirror->private_home, relative_to_home(mirror, entry->path));
    cleanup_free char *real = realpath(inside, NULL);
    return string_equal(real, entry->target ?: entry->path);
}

static bool is_grant(const struct view_entry *entry)
{
    return !entry->content && (entry->access == VIEW_READ || entry->access == VIEW_WRITE || entry->access == VIEW_LINK);
}

static void mirror_entry(const struct mirror *mirror, const struct view_entry *entry)
{
    cleanup_free char *relative = xstrdup(relative_to_home(mirror, entry->path));
    cleanup_fd int parent_fd = fcntl(mirror->private_fd, F_DUPFD_CLOEXEC, 0);
    char *name = relative;
    while (parent_fd >= 0 && strchr(name, '/')) {
        cleanup_fd int above_fd = TAKE_FD(parent_fd);
        parent_fd = make_directory(above_fd, strsep(&name, "/"));
    }
    if (parent_fd >= 0 && is_grant(entry))
        mirror_grant(mirror, entry->path, parent_fd, name);
    else if (parent_fd >= 0)
        mirror_path(mirror, entry->path, entry->reason == REASON_CACHE ? 0 : LIMIT_MIRROR_DEPTH, parent_fd, name);
}

/* Under a grant of the whole home, the view borrows nothing, but tools still look in $HOME. */
static void mirror_whole_home(const struct mirror *mirror)
{
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, mirror->home, &names);
    STRV_EACH (name, &names) {
        cleanup_free char *path = path_join(mirror->home, name);
        if (name[0] == '.')
            mirror_path(mirror, path, string_equal(name, ".cache") ? 0 : LIMIT_MIRROR_DEPTH, mirror->private_fd, name);
        else
            mirror_grant(mirror, path, mirror->private_fd, name);
    }
}

/* An earlier run's grants have left links to what cannot be read now. */
static void unmirror_concealed(const struct mirror *mirror)
{
    VIEW_EACH_BENEATH (entry, mirror->view, mirror->home) {
        if (entry->access != VIEW_ABSENT && entry->access != VIEW_HIDDEN)
            continue;
        const char *name = NULL;
        cleanup_fd int parent_fd =
            open_parent_beneath(mirror->private_fd, relative_to_home(mirror, entry->path), &name);
        if (parent_fd >= 0)
            (void)unmirror(entry->path, LIMIT_MIRROR_DEPTH, parent_fd, name);
    }
}

int home_populate(const struct view *view, const char *private_home, bool is_shared, struct error *err)
{
    cleanup_fd int private_fd = open(private_home, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (private_fd < 0)
        return error_set(err, -errno, "cannot open the workspace's home");
    const struct mirror mirror = {view, view_home(view)->path, private_home, private_fd};
    if (!is_shared)
        unmirror_concealed(&mirror);
    if (view_shows_host(view_find(view, mirror.home)))
        mirror_whole_home(&mirror);
    VIEW_EACH_BENEATH (entry, view, mirror.home) {
        bool is_borrowed = entry->access == VIEW_BORROWED && !is_grant(view_find(view, entry->path));
        bool is_copy = entry->content && entry->access != VIEW_ABSENT;
        if (is_borrowed || is_copy || (is_grant(entry) && !is_found(&mirror, entry)))
            mirror_entry(&mirror, entry);
    }
    return 0;
}
