/* The paths of the host that a sandbox must not show, by the rules of backends/view/visibility.h, and the mounts that
 * keep them so. Links are resolved on the host, never in the sandbox, where the command could have planted them. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/native/home_masks.h"
#include "backends/confine/native/site.h"
#include "backends/sys/beneath.h"
#include "backends/view/visibility.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define LANDLOCK_ABI_UNIX_SOCKETS 9
#define LIMIT_SOCKET_TABLE_BYTES (64 << 20)

/* A path that is missing, or that the caller cannot reach, counts as it is. */
static void add_resolved(const struct site *site, struct strv *out, const struct strv *paths)
{
    STRV_EACH (path, paths) {
        premises_add(site->premises, PREMISE_PLACE, path);
        char *resolved = realpath(path, NULL);
        if (resolved && !string_equal(resolved, path))
            premises_add(site->premises, PREMISE_PLACE, resolved);
        strv_take(out, resolved ? resolved : xstrdup(path));
    }
}

static char *resolve_store(const struct site *site, int home_fd, const char *store)
{
    premises_add_beneath(site->premises, PREMISE_PLACE, site->home, store);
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

static void hide_store(struct site *site, char *resolved)
{
    if (resolved && !strv_contains(&site->granted, resolved) && !(site->home && path_is_within(site->home, resolved)))
        strv_add(&site->hidden, resolved);
    free(resolved);
}

static void find_credential_stores(struct site *site)
{
    cleanup_fd int home_fd = site->home ? open(site->home, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (home_fd < 0)
        return;
    for (const char *const *store = home_credential_stores; *store; store++)
        if (!site->home_is_listed || home_masks_may_exist(&site->home_entries, *store))
            hide_store(site, resolve_store(site, home_fd, *store));
    /* Histories are known by their names' endings. */
    STRV_EACH (name, &site->home_entries)
        if (name[0] == '.' && !home_entry_is_visible(site->home, name, NULL))
            hide_store(site, resolve_store(site, home_fd, name));
}

static void find_relocated_stores(struct site *site)
{
    for (const struct relocation *move = home_relocations; move->variable; move++) {
        const char *base = strv_getenv(&site->sandbox->plan.env, move->variable);
        for (const char *const *store = home_credential_stores; base && base[0] == '/' && *store; store++) {
            if (!string_starts_with(*store, move->prefix))
                continue;
            cleanup_free char *path = xasprintf("%s/%s", base, *store + strlen(move->prefix));
            premises_add(site->premises, PREMISE_PLACE, path);
            struct stat status;
            if (stat(path, &status) == 0 && !S_ISCHR(status.st_mode))
                hide_store(site, realpath(path, NULL));
        }
    }
}

static bool any_beneath(const struct strv *paths, const char *directory)
{
    STRV_EACH (path, paths)
        if (path_is_within(path, directory) && !string_equal(path, directory))
            return true;
    return false;
}

/* The template's cover has no room for a mount point, so such a directory gets one of its own. */
static void find_system_secrets_with_grants(struct site *site)
{
    const struct plan *plan = &site->sandbox->plan;
    cleanup_strv struct strv secrets = {0};
    if (site->granted.count > 0)
        template_list_secrets(&secrets);
    STRV_EACH (secret, &secrets) {
        bool holds_grant = any_beneath(&site->granted, secret) || any_beneath(&plan->read, secret) ||
                           any_beneath(&plan->write, secret);
        if (holds_grant && !strv_contains(&site->granted, secret)) {
            strv_add(&site->hidden, secret);
            strv_add(&site->granted, secret);
        }
    }
}

void hidden_find(struct site *site)
{
    const struct plan *plan = &site->sandbox->plan;
    add_resolved(site, &site->granted, &plan->read);
    add_resolved(site, &site->granted, &plan->write);
    add_resolved(site, &site->forbidden, &plan->secret);
    add_resolved(site, &site->forbidden, &plan->hide);
    strv_extend(&site->hidden, &site->forbidden);
    find_credential_stores(site);
    find_relocated_stores(site);
    find_system_secrets_with_grants(site);
}

static bool would_open_sockets(const struct graft *graft)
{
    struct stat status;
    return graft && graft_shows_host(graft) && graft->kind != GRAFT_WRITE && fstat(graft->origin_fd, &status) == 0 &&
           S_ISDIR(status.st_mode);
}

/* A read-only mount does not stop connect(2). Where Landlock cannot either, the sockets that the host has bound by now
 * are covered, and the evidence names the directories in which a later one could be reached. */
static void find_host_sockets(struct site *site)
{
    cleanup_strv struct strv exposed = {0};
    for (size_t i = 0; i < site->grafts.count; i++)
        if (would_open_sockets(&site->grafts.items[i]))
            strv_add(&exposed, site->grafts.items[i].path);
    if (exposed.count == 0 || landlock_abi() >= LANDLOCK_ABI_UNIX_SOCKETS)
        return;
    site->premises->spoilt = true;
    evidence_set_list(&site->sandbox->ready.evidence, DIMENSION_FILESYSTEM, "new_sockets_reachable_under", &exposed);

    cleanup_buffer struct buffer table = {0};
    if (read_file_at(AT_FDCWD, "/proc/1/net/unix", LIMIT_SOCKET_TABLE_BYTES, &table) < 0)
        strv_add(&site->sandbox->ready.warnings, "the host's Unix sockets in readable directories can be reached");
    for (char *rest = table.data, *line = NULL; (line = strsep(&rest, "\n"));) {
        const char *bound = strstr(line, " /");
        cleanup_free char *path = bound ? realpath(bound + 1, NULL) : NULL;
        struct stat status;
        if (path && would_open_sockets(grafts_find(&site->grafts, path)) && stat(path, &status) == 0 &&
            S_ISSOCK(status.st_mode))
            strv_take(&site->hidden, TAKE_PTR(path));
    }
}

static bool is_in_system_directory(const char *path)
{
    return template_shows(path) || path_is_within(path, "/sys") || path_is_within(path, "/proc") ||
           path_is_within(path, "/dev");
}

static bool needs_cover(const struct site *site, const char *path)
{
    const struct graft *above = grafts_find(&site->grafts, path);
    if (!above)
        return is_in_system_directory(path);
    if (above->kind != GRAFT_PRIVATE)
        return above->kind != GRAFT_COVER;
    /* The home overlay has whiteouts instead, but only for what its first sandbox knew of. */
    return site->sandbox->plan.joins && site->shared.fds[SHARED_HOME_CONTEXT] >= 0 &&
           string_equal(above->path, site->home) && !string_equal(path, site->home);
}

/* The graft through which the command could rename the host's own directory `path`, or NULL. */
static const struct graft *find_renaming_graft(const struct site *site, const char *path)
{
    const struct graft *above = grafts_find(&site->grafts, path);
    bool writes_host = above && graft_shows_host(above) && above->kind != GRAFT_READ;
    return writes_host && !string_equal(above->path, path) && !paths_tree_prevails(site, GRAFT_WRITE, path) ? above
                                                                                                            : NULL;
}

/* Renaming a parent in a writable path of the host would carry a hidden file, the home or the source itself to a name
 * at which the next run finds it bare. A mount point stays put. */
static int pin_parents(struct site *site, const char *path, struct error *err)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        cleanup_free char *parent = xmemdup(path, (size_t)(slash - path));
        const struct graft *above = find_renaming_graft(site, parent);
        if (!above)
            continue;
        premises_add(site->premises, PREMISE_BOUND, parent);
        int fd = open_beneath(above->origin_fd, parent + strlen(above->path) + 1, O_PATH | O_DIRECTORY, 0);
        if (fd == -EACCES || fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
            return 0;
        if (fd < 0)
            return error_set(err, fd, "cannot pin the directory %s", parent);
        grafts_add(&site->grafts, GRAFT_WRITE, parent, fd);
    }
    return 0;
}

int hidden_add_covers(struct site *site, struct error *err)
{
    find_host_sockets(site);
    strv_sort_unique(&site->hidden);
    STRV_EACH (path, &site->hidden) {
        if (!needs_cover(site, path))
            continue;
        premises_add(site->premises, PREMISE_STATE, path);
        grafts_add(&site->grafts, GRAFT_COVER, path, -1);
    }

    int r = 0;
    for (size_t i = 0, count = site->grafts.count; r == 0 && i < count; i++)
        if (site->grafts.items[i].kind != GRAFT_WRITE)
            r = pin_parents(site, site->grafts.items[i].path, err);
    return r;
}
