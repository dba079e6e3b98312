#include "backends/confine/landlock/rules.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/host/in_place.h"
#include "backends/sys/linux/landlock.h"
#include "backends/sys/listing.h"
#include "backends/view/system_directories.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

static const char *const kernel_paths[] = {"/proc", "/sys/devices/system", "/sys/fs/cgroup", "/sys/kernel/mm", NULL};

static void add_own(struct strv *own, const char *path)
{
    char *real = realpath(path, NULL);
    if (real)
        strv_take(own, real);
}

void grants_list_own(const struct sandbox *sandbox, struct strv *out)
{
    for (size_t i = 0; i < sandbox->staging.tree_count; i++) {
        cleanup_free char *path = in_place_tree_path(sandbox, &sandbox->staging.trees[i]);
        if (sandbox->staging.trees[i].kind != STAGED_DIRECT)
            add_own(out, path);
    }
    add_own(out, sandbox->paths.tmp);
    add_own(out, sandbox->paths.home);
}

/* What the command may do at the host's own path of `entry`. The original of a copied tree has no masks on it. */
static uint64_t rights_of(const struct sandbox *sandbox, const struct view_entry *entry)
{
    if (entry->access == VIEW_WRITE ||
        (entry->access == VIEW_STAGED && sandbox_tree_at(sandbox, entry->path)->kind == STAGED_DIRECT))
        return LANDLOCK_GRANT_WRITE;
    if (entry->access == VIEW_DEVICE)
        return LANDLOCK_GRANT_DEVICE;
    return view_shows_host(entry) ? LANDLOCK_GRANT_READ : 0;
}

bool grants_allow_write(const struct sandbox *sandbox, const struct strv *own, const char *path)
{
    if (path_is_within_any(path, own))
        return true;
    const struct view_entry *entry = view_find(&sandbox->plan.view, path);
    return entry && rights_of(sandbox, entry) == LANDLOCK_GRANT_WRITE;
}

/* Whether a rule that gives `rights` above `entry` would give too much there. No rule opens a socket (broker.h), and
 * what is missing gets none. */
static bool is_exception(const struct sandbox *sandbox, const struct view_entry *entry, uint64_t rights)
{
    if (entry->access == VIEW_LINK || entry->access == VIEW_ABSENT || S_ISSOCK(entry->type) ||
        (entry->type == 0 && entry->access != VIEW_BORROWED))
        return false;
    return (rights & ~rights_of(sandbox, view_find(&sandbox->plan.view, entry->path))) != 0;
}

/* A rule covers all beneath it and has no exceptions, so a directory that holds one is granted entry by entry. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the deepest entry of the view */
static int allow_except(int ruleset, const struct sandbox *sandbox, const char *path, uint64_t rights)
{
    const struct view *view = &sandbox->plan.view;
    cleanup_fd int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || S_ISLNK(status.st_mode))
        return 0;
    bool has_exception = false;
    bool can_be_listed = true;
    VIEW_EACH_BENEATH (entry, view, path) {
        has_exception |= is_exception(sandbox, entry, rights);
        can_be_listed &= !S_ISDIR(entry->type) || !is_exception(sandbox, entry, LANDLOCK_FS_READ_DIR);
    }
    if (!has_exception)
        return landlock_allow_fd(ruleset, fd, rights);

    int r = can_be_listed ? landlock_allow_fd(ruleset, fd, LANDLOCK_FS_READ_DIR) : 0;
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, path, &names);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        cleanup_free char *child = xasprintf("%s/%s", path, names.items[i]);
        /* One that has an entry of its own gets its rule from that. */
        const struct view_entry *entry = view_find(view, child);
        if (!entry || !string_equal(entry->path, child))
            r = allow_except(ruleset, sandbox, child, rights);
    }
    return r;
}

static int allow_view(int ruleset, const struct sandbox *sandbox, struct error *err)
{
    const struct view *view = &sandbox->plan.view;
    for (const char *const *path = kernel_paths; *path; path++) {
        const struct view_entry *entry = view_find(view, *path);
        int r = entry && entry->access == VIEW_HIDDEN ? 0 : allow_except(ruleset, sandbox, *path, LANDLOCK_GRANT_READ);
        if (r < 0)
            return error_set(err, r, "cannot add %s to the Landlock ruleset", *path);
    }
    VIEW_EACH (entry, view) {
        uint64_t rights = rights_of(sandbox, entry);
        int r =
            rights && view_find(view, entry->path) == entry ? allow_except(ruleset, sandbox, entry->path, rights) : 0;
        if (r < 0)
            return error_set(err, r, "cannot add %s to the Landlock ruleset", entry->path);
    }
    return 0;
}

static int allow_devices(int ruleset, const struct plan *plan, struct error *err)
{
    for (const char *const *path = harmless_devices; *path; path++) {
        int r = landlock_allow_path(ruleset, *path, LANDLOCK_GRANT_DEVICE);
        if (r < 0 && r != -ENOENT)
            return error_set(err, r, "cannot add %s to the Landlock ruleset", *path);
    }
    int r = plan->tty_rows > 0 && isatty(STDIN_FILENO) ? landlock_allow_fd(ruleset, STDIN_FILENO, LANDLOCK_GRANT_DEVICE)
                                                       : 0;
    return r < 0 ? error_set(err, r, "cannot add the terminal to the Landlock ruleset") : 0;
}

int grants_enforce(const struct sandbox *sandbox, const struct strv *own, struct error *err)
{
    const struct plan *plan = &sandbox->plan;
    uint64_t tcp = plan->network == NETWORK_HOST ? 0 : LANDLOCK_TCP_BIND | LANDLOCK_TCP_CONNECT;
    cleanup_fd int ruleset = landlock_open(tcp, LANDLOCK_SCOPED_ABSTRACT_SOCKETS | LANDLOCK_SCOPED_SIGNALS);
    if (ruleset < 0)
        return error_set(err, ruleset, "cannot make a Landlock ruleset");

    int r = allow_view(ruleset, sandbox, err);
    if (r >= 0)
        r = allow_devices(ruleset, plan, err);
    if (r < 0)
        return r;
    STRV_EACH (path, own)
        if ((r = landlock_allow_path(ruleset, path, LANDLOCK_GRANT_WRITE)) < 0)
            return error_set(err, r, "cannot add %s to the Landlock ruleset", path);

    r = landlock_enforce(ruleset);
    return r < 0 ? error_set(err, r, "cannot enforce the Landlock ruleset") : 0;
}
