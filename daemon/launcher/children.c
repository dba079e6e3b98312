#include "daemon/launcher/children.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#include "backends/sys/linux/kernel_file.h"
#include "backends/sys/listing.h"
#include "backends/sys/process_tree.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

void children_add(struct children *children, pid_t pid, uint64_t serial)
{
    ARRAY_APPEND(children, (struct child){pid, serial});
}

static struct child *children_find(const struct children *children, pid_t pid)
{
    for (size_t i = 0; i < children->count; i++)
        if (children->items[i].pid == pid)
            return &children->items[i];
    return NULL;
}

char *cgroup_path(const struct children *children, uint64_t serial)
{
    return children->cgroup_prefix ? xasprintf("%s%" PRIu64, children->cgroup_prefix, serial) : NULL;
}

static void cgroup_remove(struct children *children, const char *path)
{
    if (rmdir(path) == 0 || errno != EBUSY)
        return;
    cleanup_free char *kill_file = xasprintf("%s/cgroup.kill", path);
    (void)kernel_file_write(AT_FDCWD, kill_file, "1");
    strv_add(&children->dying_cgroups, path);
}

void cgroups_take_over(struct children *children, const char *cgroup_dir, uid_t uid)
{
    cleanup_free char *own = xasprintf("run-%u-", uid);
    children->cgroup_prefix = xasprintf("%s/%s", cgroup_dir, own);
    cleanup_strv struct strv names = {0};
    (void)directory_names(AT_FDCWD, cgroup_dir, &names);
    STRV_EACH (name, &names) {
        if (!string_starts_with(name, own))
            continue;
        uint64_t serial = strtoull(name + strlen(own), NULL, 10);
        children->last_serial = MAX(children->last_serial, serial);
        cleanup_free char *path = cgroup_path(children, serial);
        cgroup_remove(children, path);
    }
}

static void retry_dying_cgroups(struct children *children)
{
    cleanup_strv struct strv paths = children->dying_cgroups;
    children->dying_cgroups = (struct strv){0};
    STRV_EACH (path, &paths)
        cgroup_remove(children, path);
}

/* Their own children come to the launcher in turn, and go in the next round. */
static bool kill_strays(const struct children *children)
{
    cleanup_process_list struct process_list tree = {0};
    (void)process_list_descendants(getpid(), &tree);
    bool found = false;
    for (size_t i = 0; i < tree.count; i++)
        if (tree.items[i].parent == getpid() && !children_find(children, tree.items[i].pid))
            found |= kill(tree.items[i].pid, SIGKILL) == 0;
    return found;
}

void children_reap(struct children *children)
{
    retry_dying_cgroups(children);
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        struct child *child = children_find(children, pid);
        if (!child)
            continue;
        uint64_t serial = child->serial;
        *child = children->items[--children->count];
        children->has_strays |= serial != 0 && status != 0;
        cleanup_free char *cgroup = serial ? cgroup_path(children, serial) : NULL;
        if (cgroup)
            cgroup_remove(children, cgroup);
    }
    if (children->has_strays)
        children->has_strays = kill_strays(children);
}

bool children_are_unsettled(const struct children *children)
{
    return children->has_strays || children->dying_cgroups.count > 0;
}

bool children_end(struct children *children, bool by_force)
{
    for (size_t i = 0; by_force && i < children->count; i++)
        kill(children->items[i].pid, SIGKILL);
    /* Such as an init whose zygote was killed. */
    children->has_strays = true;
    children_reap(children);
    return children->count == 0 && !children_are_unsettled(children);
}
