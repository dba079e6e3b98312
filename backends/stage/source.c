#include "backends/stage/source.h"

#include <fcntl.h>

#include "backends/git/linked.h"
#include "backends/masks/mask_index.h"
#include "backends/sys/beneath.h"
#include "backends/sys/file.h"
#include "backends/sys/file_access.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/wire/overlay_obstacle.h"

static char *find_obstacle(const char *path, int fd)
{
    const char *file_system = file_system_unfit_for_overlay(fd);
    if (file_system)
        return xasprintf("%s is on %s, which cannot lie under an overlay", path, file_system);
    cleanup_free char *mount = mount_point_beneath(path);
    if (mount)
        return xasprintf("%s is a mount point, and would not show through an overlay", mount);
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_uid != geteuid())
        return xasprintf("%s belongs to another user, whose files cannot be written through an overlay", path);
    return NULL;
}

/* An overlay cannot copy up what has a group that its user namespace lacks, and only root can map more than one. */
char *source_find_drawback(const char *path, int fd, const char *state_dir)
{
    struct stat state;
    if (geteuid() == 0 || !has_other_groups() || !state_dir || stat(state_dir, &state) < 0 || state.st_uid == 0)
        return NULL;
    cleanup_free char *found = mask_index_find_other_group(path, fd);
    cleanup_free char *shown = found ? text_escaped(found) : NULL;
    return shown
               ? xasprintf(OVERLAY_DRAWBACK "%s has one of your other groups, which only root's daemon can map", shown)
               : NULL;
}

static int refuse(struct error *err, const char *path, const char *reason)
{
    error_raise(err, ERROR_INVALID_PATH, "%s cannot be a source: %s", path, reason);
    return error_hint(err, "change to the project's own directory, or name it with -C");
}

static int check_place(const char *path, const char *home, const char *state_dir, struct error *err)
{
    cleanup_free char *real_home = home ? realpath(home, NULL) : NULL;
    if (string_equal(path, "/"))
        return refuse(err, path, "it is the root directory");
    if (string_equal(path, real_home))
        return refuse(err, path, "it is the home directory");
    if (state_dir && path_is_within(path, state_dir))
        return refuse(err, path, "it is in the daemon's state directory");
    if (state_dir && path_is_within(state_dir, path))
        return refuse(err, path, "it holds the daemon's state directory");
    if (real_home && path_is_within(real_home, path) && path_parent_length(path) == 0)
        return refuse(err, path, "it holds the home directory");
    return 0;
}

int source_inspect(const char *path, const char *home, const char *state_dir, char **ret_canonical, char **ret_obstacle,
                   struct error *err)
{
    cleanup_free char *canonical = realpath(path, NULL);
    cleanup_fd int fd = canonical ? root_open(canonical) : -errno;
    if (!canonical || fd < 0)
        return error_set(err, fd, "cannot open the source %s", path);
    int r = check_place(canonical, home, state_dir, err);
    if (r < 0)
        return r;
    if (faccessat(fd, ".", W_OK | X_OK, AT_EACCESS) < 0)
        return error_set(err, -errno, "cannot write to the source %s", path);

    cleanup_free char *git_dir = NULL;
    cleanup_free char *git_index = NULL;
    *ret_obstacle = find_obstacle(canonical, fd);
    if (!*ret_obstacle && git_find_linked_dir(canonical, fd, &git_dir, &git_index, NULL)) {
        cleanup_fd int git_fd = root_open(git_dir);
        *ret_obstacle = find_obstacle(git_dir, git_fd);
    }
    if (!*ret_obstacle)
        *ret_obstacle = source_find_drawback(canonical, fd, state_dir);
    *ret_canonical = TAKE_PTR(canonical);
    return 0;
}
