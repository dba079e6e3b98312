#include "backends/confine/landlock/home.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "backends/confine/host/hidden_paths.h"
#include "backends/view/visibility.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static const char *const caches[] = {".cache", ".npm", ".ccache"};

static bool is_dot_or_dot_dot(const char *name)
{
    return string_equal(name, ".") || string_equal(name, "..");
}

bool home_is_cache(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(caches); i++)
        if (string_equal(name, caches[i]))
            return true;
    return false;
}

void home_list_shown(const struct plan *plan, struct strv *out)
{
    cleanup_dir DIR *home = plan->home && plan->home_mode == HOME_OVERLAY ? opendir(plan->home) : NULL;
    for (const struct dirent *entry; home && (entry = readdir(home));)
        if (!is_dot_or_dot_dot(entry->d_name) &&
            home_entry_is_visible(plan->home, entry->d_name, strv_getenv(&plan->env, "PATH")))
            strv_add(out, entry->d_name);
}

void home_list_linked_identity(const struct plan *plan, const struct strv *hidden, struct strv *out)
{
    static const char *const names[] = {".gitconfig", ".config/git/config"};
    for (size_t i = 0; plan->home && plan->home_mode == HOME_OVERLAY && i < ARRAY_SIZE(names); i++) {
        cleanup_free char *path = xasprintf("%s/%s", plan->home, names[i]);
        cleanup_free char *real = realpath(path, NULL);
        struct stat status;
        if (real && !string_equal(real, path) && !any_path_holds(hidden, real) && stat(real, &status) == 0 &&
            S_ISREG(status.st_mode))
            strv_add(out, real);
    }
}

/* A link to a file that cannot be read would make tools fail where a missing file does not. */
static void link_unless_hidden(const char *target, int dir_fd, const char *name, const struct strv *hidden)
{
    cleanup_free char *real = realpath(target, NULL);
    if (!real || any_path_holds(hidden, real))
        return;
    /* Whatever the command has put under this name stays. */
    (void)!symlinkat(real, dir_fd, name);
}

/* A directory at the top is made anew and its entries are linked, so that tools can add locks and state to it. */
static void mirror_entry(const char *home, const char *name, int private_fd, const struct strv *hidden)
{
    cleanup_free char *path = xasprintf("%s/%s", home, name);
    cleanup_free char *real = realpath(path, NULL);
    if (!real || any_path_holds(hidden, real))
        return;
    cleanup_dir DIR *directory = opendir(real);
    if (!directory) {
        link_unless_hidden(real, private_fd, name, hidden);
        return;
    }
    mkdirat(private_fd, name, 0700);
    cleanup_fd int mirror = openat(private_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    for (const struct dirent *entry; mirror >= 0 && !home_is_cache(name) && (entry = readdir(directory));) {
        if (is_dot_or_dot_dot(entry->d_name))
            continue;
        cleanup_free char *target = xasprintf("%s/%s", real, entry->d_name);
        link_unless_hidden(target, mirror, entry->d_name, hidden);
    }
}

int home_populate(const struct plan *plan, const char *private_home, struct error *err)
{
    cleanup_fd int private_fd = open(private_home, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (private_fd < 0)
        return error_set(err, -errno, "cannot open the workspace's home");

    cleanup_strv struct strv names = {0};
    cleanup_strv struct strv hidden = {0};
    home_list_shown(plan, &names);
    hidden_paths_collect(plan, &hidden);
    STRV_EACH (name, &names)
        mirror_entry(plan->home, name, private_fd, &hidden);
    return 0;
}
