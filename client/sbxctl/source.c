#include "client/sbxctl/source.h"

#include <sys/stat.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* A repository's directory has a HEAD; a linked work tree or a submodule has a file in its place. */
static bool is_work_tree(const char *directory)
{
    cleanup_free char *path = xasprintf("%s/.git/HEAD", directory);
    struct stat status;
    return lstat(path, &status) == 0 || errno == ENOTDIR;
}

/* Home is often a repository of dotfiles, and in a directory such as /tmp anyone can plant one. */
static bool can_enclose_projects(const struct stat *directory)
{
    const char *home = getenv("HOME");
    struct stat status;
    if (home && stat(home, &status) == 0 && status.st_dev == directory->st_dev && status.st_ino == directory->st_ino)
        return false;
    return !(directory->st_mode & S_ISVTX);
}

/* Like git, this stops at the edge of the file system. */
static char *enclosing_work_tree(const char *start)
{
    cleanup_free char *path = xstrdup(start);
    if (is_work_tree(path))
        return TAKE_PTR(path);
    struct stat origin;
    if (stat(path, &origin) < 0)
        return NULL;
    for (char *slash; (slash = strrchr(path, '/')) && slash != path;) {
        *slash = '\0';
        struct stat status;
        if (stat(path, &status) < 0 || status.st_dev != origin.st_dev)
            return NULL;
        if (is_work_tree(path))
            return can_enclose_projects(&status) ? TAKE_PTR(path) : NULL;
    }
    return NULL;
}

char *source_find(struct cli *cli)
{
    const char *directory = cli->target.directory;
    cleanup_free char *path = directory ? realpath(directory, NULL) : getcwd(NULL, 0);
    if (!path) {
        error_set(&cli->err, -errno, "cannot use %s as the source", directory ? directory : "the current directory");
        error_hint(&cli->err, "name the project's directory with -C");
        cli_fail(cli);
    }
    char *work_tree = directory ? NULL : enclosing_work_tree(path);
    return work_tree ? work_tree : TAKE_PTR(path);
}

const char *source_relative(const char *source, const char *path)
{
    const char *rest = path + strlen(source);
    return rest + (*rest == '/');
}

char *source_subdirectory(const char *source)
{
    cleanup_free char *here = getcwd(NULL, 0);
    return xstrdup(here && path_is_within(here, source) ? source_relative(source, here) : "");
}

char *path_make_absolute(struct cli *cli, const char *path)
{
    if (path[0] == '/')
        return xstrdup(path);
    cleanup_free char *here = getcwd(NULL, 0);
    if (!here) {
        error_set(&cli->err, -errno, "cannot find the current directory");
        cli_fail(cli);
    }
    return xasprintf("%s/%s", here, path);
}

char *source_argument_path(struct cli *cli, const char *path)
{
    return cli->target.directory && path[0] != '/' ? xasprintf("%s/%s", cli->target.source, path)
                                                   : path_make_absolute(cli, path);
}
