#include "backends/confine/landlock/rules.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/host/hidden_paths.h"
#include "backends/confine/host/in_place.h"
#include "backends/confine/landlock/home.h"
#include "backends/sys/landlock.h"
#include "backends/view/visibility.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static const char *const kernel_paths[] = {"/proc", "/sys/devices/system", "/sys/fs/cgroup", "/sys/kernel/mm", NULL};
/* Not /dev/pts, which holds the caller's other terminals. */
static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"};

static void add_all_resolved(struct strv *list, char *const *paths)
{
    for (; paths && *paths; paths++)
        paths_add_resolved(list, *paths);
}

static void collect_home(const struct plan *plan, struct grants *out)
{
    cleanup_strv struct strv names = {0};
    home_list_shown(plan, &names);
    cleanup_free char *home = plan->home ? realpath(plan->home, NULL) : NULL;
    if (!home)
        return;
    /* A link among these leads only where another rule allows. */
    STRV_EACH (name, &names) {
        cleanup_free char *path = xasprintf("%s/%s", home, name);
        if (!any_path_holds(&out->denied, path))
            strv_add(&out->read, path);
    }
    home_list_linked_identity(plan, &out->denied, &out->read);
    if (!string_equal(home, "/"))
        out->home = TAKE_PTR(home);
}

void grants_collect(struct sandbox *sandbox, struct grants *out)
{
    const struct plan *plan = &sandbox->plan;
    add_all_resolved(&out->system, (char *const *)system_directories);
    add_all_resolved(&out->system, (char *const *)kernel_paths);
    if (plan->network == NETWORK_HOST)
        paths_add_resolved(&out->system, "/etc/resolv.conf");
    granted_paths_collect(sandbox, false, &out->read);
    granted_paths_collect(sandbox, true, &out->write);
    hidden_paths_collect(plan, &out->denied);
    for (size_t i = 0; i < sandbox->staging.tree_count; i++) {
        const struct staged_tree *tree = &sandbox->staging.trees[i];
        cleanup_free char *path = in_place_tree_path(sandbox, tree);
        paths_add_resolved(tree->kind == STAGED_DIRECT ? &out->write : &out->own, path);
        /* The original has no masks on it. */
        if (tree->kind != STAGED_DIRECT)
            strv_add(&out->denied, tree->path);
    }
    collect_home(plan, out);
    paths_add_resolved(&out->own, sandbox->paths.tmp);
    paths_add_resolved(&out->own, sandbox->paths.home);
}

bool grants_allow_write(const struct grants *grants, const char *path)
{
    if (any_path_holds(&grants->own, path))
        return true;
    STRV_EACH (granted, &grants->write) {
        bool allowed = path_is_within(path, granted);
        STRV_EACH (denied, &grants->denied)
            allowed &= !(path_is_within(path, denied) && path_is_within(denied, granted));
        if (allowed)
            return true;
    }
    return false;
}

static bool holds_any_directory(const char *directory, const struct strv *paths)
{
    struct stat status;
    STRV_EACH (path, paths)
        if (path_is_within(path, directory) && (lstat(path, &status) < 0 || S_ISDIR(status.st_mode)))
            return true;
    return false;
}

/* A rule covers all beneath it and has no exceptions, so a directory that holds one is granted entry by entry. */
static int allow_except(const struct landlock *ruleset, const char *path, uint64_t rights, const struct strv *except)
{
    if (strv_contains(except, path))
        return 0;
    cleanup_fd int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || S_ISLNK(status.st_mode))
        return 0;
    if (!paths_lie_within(except, path))
        return landlock_allow_fd(ruleset, fd, rights);

    int r = holds_any_directory(path, except) ? 0 : landlock_allow_fd(ruleset, fd, LANDLOCK_FS_READ_DIR);
    cleanup_dir DIR *directory = opendir(path);
    for (const struct dirent *entry; r >= 0 && directory && (entry = readdir(directory));) {
        if (string_equal(entry->d_name, ".") || string_equal(entry->d_name, ".."))
            continue;
        cleanup_free char *child = xasprintf("%s/%s", string_equal(path, "/") ? "" : path, entry->d_name);
        r = allow_except(ruleset, child, rights, except);
    }
    return r;
}

static int allow_list(const struct landlock *ruleset, const struct grants *grants, const struct strv *paths,
                      uint64_t rights, struct error *err)
{
    cleanup_strv struct strv except = {0};
    strv_extend(&except, &grants->denied);
    /* A home under a system directory is not readable as part of that. */
    if (paths == &grants->system && grants->home)
        strv_add(&except, grants->home);
    STRV_EACH (path, paths) {
        int r = paths == &grants->system && any_path_holds(&grants->denied, path)
                    ? 0
                    : allow_except(ruleset, path, rights, &except);
        if (r < 0)
            return error_set(err, r, "cannot add %s to the Landlock ruleset", path);
    }
    return 0;
}

static int allow_devices(const struct landlock *ruleset, const struct plan *plan, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
        int r = landlock_allow_path(ruleset, devices[i], LANDLOCK_GRANT_DEVICE);
        if (r < 0 && r != -ENOENT)
            return error_set(err, r, "cannot add %s to the Landlock ruleset", devices[i]);
    }
    int r = plan->tty_rows > 0 && isatty(STDIN_FILENO) ? landlock_allow_fd(ruleset, STDIN_FILENO, LANDLOCK_GRANT_DEVICE)
                                                       : 0;
    return r < 0 ? error_set(err, r, "cannot add the terminal to the Landlock ruleset") : 0;
}

int grants_enforce(const struct grants *grants, const struct plan *plan, struct error *err)
{
    cleanup_landlock struct landlock ruleset = {.fd = -1};
    uint64_t tcp = plan->network == NETWORK_HOST ? 0 : LANDLOCK_TCP_BIND | LANDLOCK_TCP_CONNECT;
    int r = landlock_open(&ruleset, tcp, LANDLOCK_SCOPED_ABSTRACT_SOCKETS | LANDLOCK_SCOPED_SIGNALS);
    if (r < 0)
        return error_set(err, r, "cannot make a Landlock ruleset");

    r = allow_list(&ruleset, grants, &grants->system, LANDLOCK_GRANT_READ, err);
    if (r >= 0)
        r = allow_list(&ruleset, grants, &grants->read, LANDLOCK_GRANT_READ, err);
    if (r >= 0)
        r = allow_list(&ruleset, grants, &grants->write, LANDLOCK_GRANT_WRITE, err);
    if (r >= 0)
        r = allow_devices(&ruleset, plan, err);
    if (r < 0)
        return r;
    STRV_EACH (path, &grants->own)
        if ((r = landlock_allow_path(&ruleset, path, LANDLOCK_GRANT_WRITE)) < 0)
            return error_set(err, r, "cannot add %s to the Landlock ruleset", path);

    r = landlock_enforce(&ruleset);
    return r < 0 ? error_set(err, r, "cannot enforce the Landlock ruleset") : 0;
}
