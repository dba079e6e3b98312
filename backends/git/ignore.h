/* Whether the ".gitignore" files of a work tree ignore a directory. libgit2 is not asked, as it would follow links and
 * wait on pipes. The answer can differ from git's: exclude files and negations across files do not count. Runs as the
 * caller. */
#pragma once

#include <stdbool.h>

bool git_ignores_directory(int root_fd, const char *path);
