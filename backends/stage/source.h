/* What may be a source, and what else belongs to it. Runs as the caller. */
#pragma once

#include "protocol/base/error.h"
#include "protocol/base/strv.h"

/* Refuses what cannot be a source. `home` may be NULL. `ret_obstacle` is NULL where an overlay will work. */
int source_inspect(const char *path, const char *home, const char *state_dir, char **ret_canonical, char **ret_obstacle,
                   struct error *err);

/* For a linked worktree or a submodule, finds the git directory outside it and, relative to that, its index. The file
 * ".git" is the command's to write, so the directory counts only if it names the source in turn. */
bool source_find_git_dir(const char *source, int source_fd, char **ret_dir, char **ret_index, struct strv *warnings);
