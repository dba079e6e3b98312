/* The home directory that a command sees: an overlay over the real one, or the workspace's private directory, either
 * empty or with read-only binds of the real entries. */

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/native/home_masks.h"
#include "backends/confine/native/site.h"
#include "backends/sys/listing.h"
#include "backends/view/visibility.h"
#include "protocol/base/alloc.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"

/* For a caller with no home, or one that the sandbox needs for something else. */
#define STAND_IN_HOME "/home/sandbox"

static bool can_be_home(const struct site *site, const char *path)
{
    static const char *const taken[] = {"/tmp",      "/var/tmp", "/run", "/usr/bin",
                                        "/usr/sbin", "/usr/lib", "/etc", "/opt"};
    static const char *const kernel[] = {"/proc", "/sys", "/dev/pts"};
    for (size_t i = 0; i < ARRAY_SIZE(taken); i++)
        if (path_is_within(taken[i], path))
            return false;
    for (size_t i = 0; i < ARRAY_SIZE(kernel); i++)
        if (path_is_within(path, kernel[i]) || path_is_within(kernel[i], path))
            return false;
    STRV_EACH (secret, &site->sandbox->plan.secret)
        if (path_is_within(path, secret))
            return false;
    return true;
}

void home_locate(struct site *site)
{
    struct sandbox *sandbox = site->sandbox;
    const char *given = sandbox->plan.home;
    if (given && given[0] == '/')
        premises_add(site->premises, PREMISE_PLACE, given);
    cleanup_free char *resolved = given && given[0] == '/' ? realpath(given, NULL) : NULL;
    struct stat status;
    if (resolved && stat(resolved, &status) == 0 && S_ISDIR(status.st_mode) && can_be_home(site, resolved))
        site->home = TAKE_PTR(resolved);
    if (site->home && !string_equal(given, site->home)) {
        strv_add(&site->aliases, given);
        strv_add(&site->aliases, site->home);
    }
    if (site->home) {
        premises_add(site->premises, PREMISE_NAMES, site->home);
        site->home_is_listed = directory_names(AT_FDCWD, site->home, &site->home_entries) == 0;
    }
    free(sandbox->paths.home);
    sandbox->paths.home = xstrdup(site->home ? site->home : STAND_IN_HOME);
}

static bool entry_is_visible(const struct site *site, const char *name)
{
    const struct plan *plan = &site->sandbox->plan;
    const char *search_path = strv_getenv(&plan->env, "PATH");
    return home_entry_is_visible(site->home, name, search_path) || home_entry_is_visible(plan->home, name, search_path);
}

static int conceal(const struct site *site, int home_fd, const char *path)
{
    if (!path_is_within(path, site->home) || string_equal(path, site->home))
        return 0;
    return home_masks_add(site->home_masks_fd, home_fd, path + strlen(site->home) + 1);
}

/* The real trees are concealed too, or moving their mount points away would uncover them, masks and all. */
static int fill_mask_layer(const struct site *site, int home_fd)
{
    int r = 0;
    STRV_EACH (name, &site->home_entries)
        if (r == 0 && name[0] != '.' && entry_is_visible(site, name))
            r = home_masks_spare(site->home_masks_fd, name);
    if (r == 0)
        r = home_masks_add_entries(site->home_masks_fd, &site->home_entries);

    /* Sorted, so that a directory is concealed before anything in it would make it a merged one. */
    cleanup_strv struct strv paths = {0};
    strv_extend(&paths, &site->hidden);
    for (size_t i = 0; i < site->sandbox->staging.tree_count; i++)
        strv_add(&paths, site->sandbox->staging.trees[i].path);
    strv_sort_unique(&paths);
    for (size_t i = 0; r == 0 && i < paths.count; i++)
        r = conceal(site, home_fd, paths.items[i]);
    return r;
}

/* Returns the overlay's root, or an error that tells why the home cannot be a lower layer. */
static int mount_home(struct site *site, struct error *err)
{
    cleanup_fd int home_fd = open(site->home, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (home_fd < 0 || fstatat(home_fd, ".", &status, 0) < 0)
        return error_set(err, -errno, "cannot open it");
    if (test_hook("NO_HOME_OVERLAY"))
        return error_raise(err, ERROR_UNAVAILABLE, "it cannot be a layer");
    int r = fill_mask_layer(site, home_fd);
    if (r < 0)
        return error_set(err, r, "cannot conceal its entries");

    const struct staging *staging = &site->sandbox->staging;
    cleanup_fd int stores_fd = open(TEMPLATE_PATH "/" TEMPLATE_HOME_STORES, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (stores_fd < 0)
        return error_set(err, -errno, "cannot conceal its credential stores");
    int lowers[] = {site->home_masks_fd, stores_fd, home_fd};
    int fd = site_mount_overlay(site, lowers, ARRAY_SIZE(lowers), staging->home_upper, staging->home_work,
                                SHARED_HOME_CONTEXT, err);
    if (fd >= 0) {
        site->shared.fds[SHARED_HOME_LOWER] = TAKE_FD(home_fd);
        site->shared.fds[SHARED_HOME_MASKS] = TAKE_FD(site->home_masks_fd);
    }
    return fd;
}

/* Tools expect to write to these, so they stay private and empty. */
static bool is_cache(const char *name)
{
    return string_equal(name, ".cache") || string_equal(name, ".npm") || string_equal(name, ".ccache");
}

static void bind_visible_entries(struct site *site)
{
    site->premises->spoilt = true;
    STRV_EACH (name, &site->home_entries) {
        cleanup_free char *path = xasprintf("%s/%s", site->home, name);
        struct stat status;
        if (entry_is_visible(site, name) && !is_cache(name) && lstat(path, &status) == 0 &&
            (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)))
            paths_add_readable(site, path);
    }
}

/* Dotfile managers make these links into a directory that is not shown, and a commit needs an identity. */
static void bind_linked_git_identity(struct site *site)
{
    static const char *const names[] = {".gitconfig", ".config/git/config"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        cleanup_free char *path = xasprintf("%s/%s", site->home, names[i]);
        premises_add(site->premises, PREMISE_PLACE, path);
        struct stat status;
        if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
            continue;
        cleanup_free char *resolved = realpath(path, NULL);
        if (resolved && !string_equal(resolved, path))
            paths_add_readable(site, path);
    }
}

static bool shows_real_home(const struct site *site)
{
    if (!site->home || site->sandbox->plan.home_mode != HOME_OVERLAY)
        return false;
    STRV_EACH (path, &site->forbidden)
        if (path_is_within(site->home, path))
            return false;
    return true;
}

static int open_origin(struct site *site, bool shows_real, struct error *err)
{
    struct sandbox *sandbox = site->sandbox;
    bool shared_mounts_has_overlay = site->shared.fds[SHARED_HOME_CONTEXT] >= 0;
    if (sandbox->plan.joins && shared_mounts_has_overlay && !shows_real) {
        int fd = rootfs_private_directory(&site->rootfs, 0700);
        return fd < 0 ? error_set(err, fd, "cannot make an empty home") : fd;
    }
    if (!sandbox->plan.joins && shows_real) {
        struct error reason = {0};
        int fd = mount_home(site, &reason);
        if (fd >= 0)
            return fd;
        if (sandbox->staging.trees[0].kind == STAGED_OVERLAY)
            strv_take(&sandbox->ready.warnings, xasprintf("the home directory is read-only: %s", reason.message));
    }
    if (shows_real && !shared_mounts_has_overlay)
        bind_visible_entries(site);
    return site_open_shared(site, SHARED_HOME, sandbox->staging.home_upper, err);
}

int home_add(struct site *site, struct error *err)
{
    bool shows_real = shows_real_home(site);
    int fd = open_origin(site, shows_real, err);
    if (fd < 0)
        return fd;
    grafts_add(&site->grafts, GRAFT_PRIVATE, site->sandbox->paths.home, fd)->share_fd = &site->shared.fds[SHARED_HOME];
    if (shows_real)
        bind_linked_git_identity(site);
    return 0;
}
