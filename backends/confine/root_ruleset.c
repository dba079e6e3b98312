#include "backends/confine/root_ruleset.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/sys/beneath.h"
#include "backends/sys/linux/landlock.h"
#include "protocol/base/text.h"

static bool opens_host_sockets(const struct sandbox *sandbox, const struct view_entry *entry, bool home_is_bound)
{
    return (entry->access == VIEW_READ && S_ISDIR(entry->type)) || (entry->access == VIEW_BORROWED && home_is_bound) ||
           (entry->access == VIEW_STAGED && sandbox_tree_at(sandbox, entry->path)->kind == STAGED_DIRECT);
}

/* A rule holds for all that lies beneath, other mounts too. Without the right to the sockets there, a run still reaches
 * those that it made itself, but not those of the workspace's other runs. */
static uint64_t rights_at(const struct sandbox *sandbox, const struct view_entry *top, bool home_is_bound)
{
    const struct view *view = &sandbox->plan.view;
    for (const struct view_entry *entry = top;
         entry < view->entries + view->count && path_is_within(entry->path, top->path); entry++)
        if (opens_host_sockets(sandbox, entry, home_is_bound))
            return LANDLOCK_GRANT_WRITE & ~LANDLOCK_FS_RESOLVE_UNIX;
    return LANDLOCK_GRANT_WRITE;
}

static int allow_writable(const struct sandbox *sandbox, bool home_is_bound, int ruleset)
{
    cleanup_fd int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const struct view *view = &sandbox->plan.view;
    VIEW_EACH (entry, view) {
        bool is_writable = entry->access == VIEW_WRITE || entry->access == VIEW_STAGED ||
                           view_borrows_elsewhere(view, entry) ||
                           (entry->access == VIEW_PRIVATE && entry->reason != REASON_KERNEL);
        if (!is_writable ||
            (view_find(view, entry->path) != entry && view_find(view, entry->path)->access != VIEW_HIDDEN))
            continue;
        /* A sandbox that shares another's root may lack the path, and then has nothing to write there. */
        cleanup_fd int fd = open_beneath(root_fd, entry->path + 1, O_PATH, 0);
        int r = fd < 0 ? fd : landlock_allow_fd(ruleset, fd, rights_at(sandbox, entry, home_is_bound));
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}

int root_ruleset_write(struct sandbox *sandbox, bool home_is_bound, struct error *err)
{
    /* In a private network, abstract sockets are shared with the workspace's other runs on purpose. */
    uint64_t scopes = sandbox->plan.network == NETWORK_HOST ? LANDLOCK_SCOPED_ABSTRACT_SOCKETS : 0;
    /* Runs that share a pid namespace are meant to signal each other, and it holds nothing else. */
    if (!sandbox->plan.shares_processes)
        scopes |= LANDLOCK_SCOPED_SIGNALS;
    /* No process can mount under rules about files, so a command that may build sandboxes gets only the scopes. */
    if (sandbox->plan.nested) {
        sandbox->ruleset_fd = landlock_open_scopes(scopes);
        return 0;
    }
    /* The first ABI forbids every rename across directories, which would break more than it is worth here. */
    if (landlock_abi() < LANDLOCK_ABI_REFER || (sandbox->ruleset_fd = landlock_open(0, scopes)) < 0)
        return 0;

    int r = allow_writable(sandbox, home_is_bound, sandbox->ruleset_fd);
    if (r == 0)
        r = landlock_allow_path(sandbox->ruleset_fd, "/", LANDLOCK_GRANT_READ);
    if (r == 0)
        r = landlock_allow_path(sandbox->ruleset_fd, "/dev", LANDLOCK_GRANT_DEVICE);
    if (r == 0)
        r = landlock_allow_path(sandbox->ruleset_fd, "/proc", LANDLOCK_GRANT_DEVICE);
    return r < 0 ? error_set(err, r, "cannot write the Landlock rules") : 0;
}

int root_ruleset_enforce(const struct sandbox *sandbox, struct error *err)
{
    int r = sandbox->ruleset_fd < 0 ? 0 : landlock_enforce(sandbox->ruleset_fd);
    return r < 0 ? error_set(err, r, "cannot enforce the Landlock rules") : 0;
}
