#include "backends/confine/landlock/home.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/sys/listing.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* A link to a file that cannot be read would make tools fail where a missing file does not. Returns NULL for those. */
static char *resolve_if_shown(const struct view *view, const char *path)
{
    cleanup_free char *real = realpath(path, NULL);
    const struct view_entry *entry = real ? view_find(view, real) : NULL;
    return !real || (entry && entry->access == VIEW_HIDDEN) ? NULL : TAKE_PTR(real);
}

static int make_directory(int parent_fd, const char *name)
{
    mkdirat(parent_fd, name, 0700);
    return openat(parent_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A directory is made anew and its entries are linked, so that tools can add locks and state to it. Whatever the
 * command has put under a name stays. */
static void mirror(const struct view *view, const char *path, bool stays_empty, int parent_fd, const char *name)
{
    cleanup_free char *real = resolve_if_shown(view, path);
    if (!real)
        return;
    cleanup_strv struct strv names = {0};
    if (directory_names(AT_FDCWD, real, &names) < 0) {
        (void)!symlinkat(real, parent_fd, name);
        return;
    }
    cleanup_fd int fd = make_directory(parent_fd, name);
    for (size_t i = 0; fd >= 0 && !stays_empty && i < names.count; i++) {
        cleanup_free char *child = xasprintf("%s/%s", real, names.items[i]);
        cleanup_free char *target = resolve_if_shown(view, child);
        if (target)
            (void)!symlinkat(target, fd, names.items[i]);
    }
}

static void mirror_entry(const struct view *view, const struct view_entry *entry, size_t home_length, int private_fd)
{
    cleanup_free char *relative = xstrdup(entry->path + home_length + 1);
    cleanup_fd int parent_fd = fcntl(private_fd, F_DUPFD_CLOEXEC, 0);
    char *name = relative;
    while (parent_fd >= 0 && strchr(name, '/')) {
        cleanup_fd int above_fd = TAKE_FD(parent_fd);
        parent_fd = make_directory(above_fd, strsep(&name, "/"));
    }
    if (parent_fd >= 0)
        mirror(view, entry->path, entry->reason == REASON_CACHE, parent_fd, name);
}

/* Under a grant of the whole home, the view borrows nothing, but tools still look for their settings in $HOME. */
static void mirror_dot_entries(const struct view *view, const char *home, int private_fd)
{
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, home, &names);
    STRV_EACH (name, &names) {
        cleanup_free char *path = xasprintf("%s/%s", home, name);
        if (name[0] == '.')
            mirror(view, path, string_equal(name, ".cache"), private_fd, name);
    }
}

int home_populate(const struct view *view, const char *private_home, struct error *err)
{
    cleanup_fd int private_fd = open(private_home, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (private_fd < 0)
        return error_set(err, -errno, "cannot open the workspace's home");
    const char *home = view_home(view)->path;
    if (view_shows_host(view_find(view, home)))
        mirror_dot_entries(view, home, private_fd);
    VIEW_EACH_BENEATH (entry, view, home)
        if (entry->access == VIEW_BORROWED)
            mirror_entry(view, entry, strlen(home), private_fd);
    return 0;
}
