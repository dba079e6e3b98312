#include "backends/git/linked.h"

#include <fcntl.h>
#include <git2.h>
#include <limits.h>

#include "backends/git/paths.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"

static char *resolve_from(const char *directory, const char *path)
{
    cleanup_free char *joined = path[0] == '/' ? xstrdup(path) : path_join(directory, path);
    return realpath(joined, NULL);
}

/* Where the one line of a file leads, after `prefix`. */
static char *follow_file(const char *directory, int dir_fd, const char *name, const char *prefix)
{
    cleanup_buffer struct buffer line = {0};
    cleanup_fd int fd = open_regular_beneath(dir_fd, name);
    if (fd < 0 || read_all(fd, PATH_MAX, &line) < 0 || !string_starts_with(buffer_string(&line), prefix))
        return NULL;
    buffer_truncate(&line, strcspn(buffer_string(&line), "\r\n"));
    return resolve_from(directory, buffer_string(&line) + strlen(prefix));
}

static bool is_submodule_of(const char *git_dir, int git_fd, const char *source)
{
    cleanup_fd int fd = open_regular_beneath(git_fd, "config");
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
    cleanup_free char *dot_git = path_join(source, GIT_DIR_NAME);
    cleanup_free char *back = follow_file(own, own_fd, "gitdir", "");
    cleanup_free char *common = follow_file(own, own_fd, "commondir", "");
    cleanup_free char *expected = common ? xasprintf("%s/worktrees/%s", common, path_name(own)) : NULL;
    return string_equal(back, dot_git) && string_equal(expected, own) ? TAKE_PTR(common) : NULL;
}

bool git_find_linked_dir(const char *source, int source_fd, char **ret_dir, char **ret_index, struct strv *warnings)
{
    cleanup_free char *own = follow_file(source, source_fd, GIT_DIR_NAME, GIT_LINK_PREFIX);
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
