/* A throwaway source for `sbxctl doctor`. */
#pragma once

#include "protocol/base/error.h"

/* Makes a directory that is a git repository with one empty commit, as mode worktree needs, without running git. */
int scratch_source_make(char **ret, struct error *err);
/* Removes the directory and frees its name. */
void scratch_source_remove(char **path);
