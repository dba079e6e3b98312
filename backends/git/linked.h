/* The git directory of a linked worktree or a submodule, which lies outside its work tree. Runs as the caller. */
#pragma once

#include "protocol/base/strv.h"

/* Finds that directory and, relative to it, the work tree's index. The file ".git" is the command's to write, so the
 * directory counts only if it names `source` in turn. `warnings` may be NULL. */
bool git_find_linked_dir(const char *source, int source_fd, char **ret_dir, char **ret_index, struct strv *warnings);
