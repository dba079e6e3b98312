/* The paths of the host that a plan shows and hides, by the rules of backends/policy/visibility.h. Links are resolved
 * on the host, never in the sandbox, where the command could have planted them. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/native/mounts.h"
#include "backends/confine/native/site.h"
#include "backends/policy/visibility.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static void add_resolved(struct strv *out, const struct strv *paths)
{
    STRV_EACH (path, paths) {
        char *resolved = realpath(path, NULL);
        /* The caller may be unable to reach the daemon's directories, whose paths are resolved already. */
        if (resolved || errno == EACCES)
            strv_take(out, resolved ? resolved : xstrdup(path));
    }
}

static bool lies_within(const char *path, const struct strv *directories)
{
    STRV_EACH (directory, directories)
        if (path_is_within(path, directory))
            return true;
    return false;
}

static bool may_exist(const struct site *site, const char *store)
{
    size_t length = strcspn(store, "/");
    STRV_EACH (name, &site->home_entries)
        if (strncmp(name, store, length) == 0 && !name[length])
            return true;
    return !site->home_entries.count;
}

static char *resolve_store(const struct site *site, int home_fd, const char *store)
{
    cleanup_fd int fd = open_beneath(home_fd, store, O_PATH, 0);
    if (fd < 0 && fd != -ELOOP)
        return NULL;
    cleanup_free char *path = xasprintf("%s/%s", site->home, store);
    if (fd >= 0)
        return TAKE_PTR(path);
    /* A history is often a link to /dev/null. */
    struct stat status;
    return stat(path, &status) < 0 || S_ISCHR(status.st_mode) ? NULL : realpath(path, NULL);
}

static void find_credential_stores(struct site *site)
{
    const struct plan *plan = &site->sandbox->plan;
    cleanup_fd int home_fd = site->home ? open(site->home, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    cleanup_strv struct strv granted = {0};
    add_resolved(&granted, &plan->read);
    add_resolved(&granted, &plan->write);
    cleanup_strv struct strv stores = {0};
    for (const char *const *store = home_credential_stores; home_fd >= 0 && *store; store++)
        if (may_exist(site, *store))
            strv_add(&stores, *store);
    /* Histories are known by their names' endings. */
    STRV_EACH (name, &site->home_entries)
        if (name[0] == '.' && !strv_contains(&stores, name) && !home_entry_is_visible(site->home, name, NULL))
            strv_add(&stores, name);

    STRV_EACH (store, &stores) {
        cleanup_free char *resolved = resolve_store(site, home_fd, store);
        if (resolved && !strv_contains(&granted, resolved) && !path_is_within(site->home, resolved))
            strv_take(&site->hidden, TAKE_PTR(resolved));
    }
}

void paths_find_hidden(struct site *site)
{
    add_resolved(&site->forbidden, &site->sandbox->plan.secret);
    add_resolved(&site->forbidden, &site->sandbox->plan.hide);
    strv_extend(&site->hidden, &site->forbidden);
    find_credential_stores(site);
}

/* The source is staged and masked whatever the plan says of it or of a masked path; only `write` reaches inside. */
static bool tree_prevails(const struct site *site, enum graft_kind kind, const char *path)
{
    const struct view *view = &site->sandbox->view;
    for (size_t i = 0; i < view->tree_count; i++) {
        const struct view_tree *tree = &view->trees[i];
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
    if (tree_prevails(site, kind, path))
        return kind == GRAFT_WRITE ? "the source is staged" : NULL;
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
        int fd = rootfs_scratch_directory(&site->rootfs, S_ISVTX | 0777);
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
    if (plan->network == NETWORK_HOST && lstat("/etc/resolv.conf", &status) == 0 && S_ISLNK(status.st_mode))
        paths_add_readable(site, "/etc/resolv.conf");
    return restore_private_directories(site, err);
}

static bool is_in_system_directory(const char *path)
{
    return template_shows(path) || path_is_within(path, "/sys") || path_is_within(path, "/proc") ||
           path_is_within(path, "/dev");
}

/* Renaming a parent would carry the hidden file to a name that the next run does not hide. A mount point stays put. */
static int pin_parents(struct site *site, const char *path, size_t top_length, struct error *err)
{
    cleanup_fd int root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (const char *slash = path + top_length; *slash && (slash = strchr(slash + 1, '/'));) {
        cleanup_free char *parent = xmemdup(path, (size_t)(slash - path));
        int fd = open_beneath(root_fd, parent + 1, O_PATH | O_DIRECTORY, 0);
        if (fd == -EACCES || fd == -ENOENT)
            return 0;
        if (fd < 0)
            return error_set(err, fd, "cannot hide %s", path);
        grafts_add(&site->grafts, GRAFT_WRITE, parent, fd);
    }
    return 0;
}

int paths_add_covers(struct site *site, struct error *err)
{
    strv_sort_unique(&site->hidden);
    STRV_EACH (path, &site->hidden) {
        const struct graft *above = grafts_find(&site->grafts, path);
        bool shown = above ? above->kind != GRAFT_PRIVATE && above->kind != GRAFT_COVER : is_in_system_directory(path);
        /* The home overlay has whiteouts instead, but only for what its first sandbox knew of. */
        if (above && site->sandbox->plan.joins && site->home && string_equal(above->path, site->home))
            shown |= site->session.fds[SESSION_HOME_CONTEXT] >= 0 && !string_equal(path, site->home);
        bool movable = above && graft_shows_host(above) && above->kind != GRAFT_READ;
        int r = movable ? pin_parents(site, path, strlen(above->path), err) : 0;
        if (r < 0)
            return r;
        if (shown)
            grafts_add(&site->grafts, GRAFT_COVER, path, -1);
    }
    return 0;
}

void paths_link_aliases(const struct site *site)
{
    for (size_t i = 0; i + 1 < site->aliases.count; i += 2) {
        const char *path = site->aliases.items[i];
        const struct graft *above = grafts_find(&site->grafts, path);
        const char *slash = strrchr(path, '/');
        if ((above && above->kind != GRAFT_PRIVATE) || strstr(path, "/../"))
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
