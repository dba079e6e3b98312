/* The paths of the host that a plan shows, by the rules of backends/view/visibility.h. Links are resolved
 * on the host, never in the sandbox, where the command could have planted them. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/native/mounts.h"
#include "backends/confine/native/site.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static bool lies_within(const char *path, const struct strv *directories)
{
    STRV_EACH (directory, directories)
        if (path_is_within(path, directory))
            return true;
    return false;
}

/* The source is staged and masked whatever the plan says of it or of a masked path; only `write` reaches inside. */
bool paths_tree_prevails(const struct site *site, enum graft_kind kind, const char *path)
{
    const struct staging *staging = &site->sandbox->staging;
    for (size_t i = 0; i < staging->tree_count; i++) {
        const struct staged_tree *tree = &staging->trees[i];
        if (!path_is_within(path, tree->path))
            continue;
        const char *rest = path + strlen(tree->path);
        if (kind == GRAFT_READ || !rest[0] || mask_set_find(&tree->masks, rest + 1))
            return true;
    }
    return false;
}

/* Returns why the path is left out, or NULL. */
static const char *add_resolved_grant(struct site *site, enum graft_kind kind, const char *path)
{
    if (path_is_within(path, "/proc") || string_equal(path, "/dev") || path_is_within(path, "/dev/pts") ||
        (kind == GRAFT_WRITE && path_is_within(path, "/sys")))
        return "the sandbox has its own";
    if (lies_within(path, &site->forbidden))
        return "it is hidden";
    if (paths_tree_prevails(site, kind, path))
        return kind == GRAFT_WRITE ? "the source is staged" : NULL;
    premises_add(site->premises, PREMISE_BOUND, path);
    cleanup_fd int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = open_beneath(root_fd, path + 1, O_PATH, 0);
    if (fd < 0)
        return strerror(-fd);
    grafts_add(&site->grafts, kind, path, fd);
    return NULL;
}

/* "/" means all that is not the sandbox's own. */
static void add_whole_host(struct site *site, enum graft_kind kind)
{
    static const char *const own[] = {".", "..", "proc", "sys", "dev", "run", "tmp"};
    premises_add(site->premises, PREMISE_NAMES, "/");
    cleanup_dir DIR *dir = opendir("/");
    for (const struct dirent *entry = NULL; dir && (entry = readdir(dir));) {
        bool wanted = entry->d_type != DT_LNK;
        for (size_t i = 0; i < ARRAY_SIZE(own); i++)
            wanted &= !string_equal(entry->d_name, own[i]);
        cleanup_free char *path = xasprintf("/%s", entry->d_name);
        if (wanted)
            (void)add_resolved_grant(site, kind, path);
    }
}

static const char *add_grant(struct site *site, enum graft_kind kind, const char *path)
{
    cleanup_free char *resolved = realpath(path, NULL);
    if (!resolved)
        return strerror(errno);
    if (string_equal(resolved, "/")) {
        add_whole_host(site, kind);
        return NULL;
    }
    const char *refusal = add_resolved_grant(site, kind, resolved);
    if (!refusal && !string_equal(path, resolved)) {
        strv_add(&site->aliases, path);
        strv_add(&site->aliases, resolved);
    }
    return refusal;
}

void paths_add_readable(struct site *site, const char *path)
{
    cleanup_free char *resolved = realpath(path, NULL);
    if (resolved && !lies_within(resolved, &site->hidden))
        (void)add_grant(site, GRAFT_READ, path);
}

static void add_listed(struct site *site, enum graft_kind kind, const struct strv *paths, const char *key)
{
    STRV_EACH (path, paths) {
        const char *refusal = add_grant(site, kind, path);
        if (refusal)
            strv_take(&site->sandbox->ready.warnings, xasprintf("%s: %s is left out: %s", key, path, refusal));
    }
}

/* A path above a private directory must not bring the host's in. */
static int restore_private_directories(struct site *site, struct error *err)
{
    for (const char *const *path = rootfs_private_directories; *path; path++) {
        const struct graft *above = grafts_find(&site->grafts, *path);
        if (!above || strcmp(above->path, *path) == 0 || access(*path, F_OK) < 0)
            continue;
        int fd = rootfs_private_directory(&site->rootfs, S_ISVTX | 0777);
        if (fd < 0)
            return error_set(err, fd, "cannot make a private %s", *path);
        grafts_add(&site->grafts, GRAFT_PRIVATE, *path, fd);
    }
    return 0;
}

int paths_add_grants(struct site *site, struct error *err)
{
    const struct plan *plan = &site->sandbox->plan;
    add_listed(site, GRAFT_READ, &plan->read, "filesystem.read");
    add_listed(site, GRAFT_WRITE, &plan->write, "filesystem.write");
    /* Often a link into /run. */
    struct stat status;
    if (plan->network == NETWORK_HOST)
        premises_add(site->premises, PREMISE_PLACE, "/etc/resolv.conf");
    if (plan->network == NETWORK_HOST && lstat("/etc/resolv.conf", &status) == 0 && S_ISLNK(status.st_mode))
        paths_add_readable(site, "/etc/resolv.conf");
    return restore_private_directories(site, err);
}

void paths_link_aliases(const struct site *site)
{
    for (size_t i = 0; i + 1 < site->aliases.count; i += 2) {
        const char *path = site->aliases.items[i];
        const struct graft *above = grafts_find(&site->grafts, path);
        const char *slash = strrchr(path, '/');
        if ((above && above->kind != GRAFT_PRIVATE && above->kind != GRAFT_COVER) || strstr(path, "/../"))
            continue;
        cleanup_free char *parent = slash == path ? xstrdup("/") : xmemdup(path, (size_t)(slash - path));
        cleanup_fd int parent_fd = open_beneath(site->rootfs.root_fd, parent + 1, O_PATH | O_DIRECTORY, 0);
        if (parent_fd == -ENOENT)
            parent_fd = mount_point_open(site->rootfs.root_fd, parent, true, true);
        /* Where the link cannot be made, the sandbox shows the host's own already. */
        if (parent_fd >= 0 && symlinkat(site->aliases.items[i + 1], parent_fd, slash + 1) < 0)
            continue;
    }
}
