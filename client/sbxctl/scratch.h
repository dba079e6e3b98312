/* A throwaway source for `sbxctl doctor`. */
#pragma once

#include "client/sbxctl/cli.h"

/* Makes a directory that is a git repository with one empty commit, as mode worktree needs, without running git. */
char *scratch_source_make(struct cli *cli);
/* Removes the directory and frees its name. */
void scratch_source_remove(char *path);
