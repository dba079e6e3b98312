#include "backends/stage/source.h"

#include <fcntl.h>
#include <git2.h>
#include <limits.h>
#include <stdio.h>

#include "backends/layers/files.h"
#include "backends/sys/beneath.h"
#include "backends/sys/file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define GITDIR_PREFIX "gitdir: "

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

static int refuse(struct error *err, const char *path, const char *reason)
{
    int r = error_raise(err, ERROR_INVALID_PATH, "%s cannot be a source: %s", path, reason);
    error_hint(err, "change to the project's own directory, or name it with -C");
    return r;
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
    if (!*ret_obstacle && source_find_git_dir(canonical, fd, &git_dir, &git_index, NULL)) {
        cleanup_fd int git_fd = root_open(git_dir);
        *ret_obstacle = find_obstacle(git_dir, git_fd);
    }
    *ret_canonical = TAKE_PTR(canonical);
    return 0;
}

static char *resolve_from(const char *directory, const char *path)
{
    cleanup_free char *joined = path[0] == '/' ? xstrdup(path) : path_join(directory, path);
    return realpath(joined, NULL);
}

static int open_regular(int dir_fd, const char *name)
{
    return node_open(dir_fd, name, &(struct node){.mode = S_IFREG}, false);
}

/* Where the one line of a file leads, after `prefix`. */
static char *follow_file(const char *directory, int dir_fd, const char *name, const char *prefix)
{
    cleanup_buffer struct buffer line = {0};
    cleanup_fd int fd = open_regular(dir_fd, name);
    if (fd < 0 || read_all(fd, PATH_MAX, &line) < 0 || !string_starts_with(buffer_string(&line), prefix))
        return NULL;
    buffer_truncate(&line, strcspn(buffer_string(&line), "\r\n"));
    return resolve_from(directory, buffer_string(&line) + strlen(prefix));
}

static bool is_submodule_of(const char *git_dir, int git_fd, const char *source)
{
    cleanup_fd int fd = open_regular(git_fd, "config");
    git_config *config = NULL;
    git_buf value = {0};
    cleanup_free char *work_tree = NULL;
    if (fd >= 0 && git_config_open_ondisk(&config, fd_path(fd).text) == 0 &&
        git_config_get_string_buf(&value, config, "core.worktree") == 0)
        work_tree = resolve_from(git_dir, value.ptr);
    git_buf_dispose(&value);
    git_config_free(config);
    return string_equal(work_tree, source);
}

/* The directory that a worktree shares, if `own` is its place in there and links back to `source`. */
static char *find_common_dir(const char *own, int own_fd, const char *source)
{
    cleanup_free char *dot_git = path_join(source, ".git");
    cleanup_free char *back = follow_file(own, own_fd, "gitdir", "");
    cleanup_free char *common = follow_file(own, own_fd, "commondir", "");
    cleanup_free char *expected = common ? xasprintf("%s/worktrees/%s", common, path_name(own)) : NULL;
    return string_equal(back, dot_git) && string_equal(expected, own) ? TAKE_PTR(common) : NULL;
}

bool source_find_git_dir(const char *source, int source_fd, char **ret_dir, char **ret_index, struct strv *warnings)
{
    cleanup_free char *own = follow_file(source, source_fd, ".git", GITDIR_PREFIX);
    if (!own || path_is_within(own, source))
        return false;
    cleanup_fd int own_fd = root_open(own);
    cleanup_free char *shared = find_common_dir(own, own_fd, source);
    if (!shared && is_submodule_of(own, own_fd, source))
        shared = xstrdup(own);

    if (!shared || path_is_within(source, shared) || faccessat(AT_FDCWD, shared, W_OK, AT_EACCESS) < 0) {
        if (warnings)
            strv_take(warnings, xasprintf("git will not work in the workspace: %s is not a writable git directory "
                                          "outside the source that links back to it",
                                          own));
        return false;
    }
    const char *inner = own + strlen(shared);
    *ret_index = path_join(inner + (inner[0] == '/'), "index");
    *ret_dir = TAKE_PTR(shared);
    return true;
}
