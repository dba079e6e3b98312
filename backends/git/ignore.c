#include "backends/git/ignore.h"

#include <string.h>

#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/path.h"
#include "protocol/policy/glob.h"

#define LIMIT_IGNORE_FILE_BYTES (8L * 1024 * 1024)

static bool ignore_file_matches(int root_fd, const char *directory, const char *inner)
{
    cleanup_free char *name = path_join(directory, ".gitignore");
    cleanup_fd int fd = open_regular_beneath(root_fd, name);
    cleanup_buffer struct buffer text = {0};
    if (fd < 0 || read_all(fd, LIMIT_IGNORE_FILE_BYTES, &text) < 0)
        return false;
    cleanup_strv struct strv patterns = {0};
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));)
        if (line[0] && line[0] != '#')
            strv_add(&patterns, line);
    cleanup_glob_list struct glob_list *globs = NULL;
    return glob_list_new(&patterns, &globs, NULL) == 0 && glob_list_matches(globs, inner, true);
}

bool git_ignores_directory(int root_fd, const char *path)
{
    bool ignored = ignore_file_matches(root_fd, "", path);
    for (const char *slash = strchr(path, '/'); slash && !ignored; slash = strchr(slash + 1, '/')) {
        cleanup_free char *directory = xmemdup(path, (size_t)(slash - path));
        ignored = ignore_file_matches(root_fd, directory, slash + 1);
    }
    return ignored;
}
