/* Throwaway directories in TMPDIR. */
#pragma once

#include "client/sbxctl/cli.h"

/* Makes an empty one, named after the verb, that only the user can enter. */
char *scratch_make(struct cli *cli);
/* Makes one that is a git repository with one empty commit, as mode worktree needs, without running git. */
char *scratch_source_make(struct cli *cli);
/* Gives the user access to all in it, and turns each symbolic link into a file that holds its target. */
int scratch_make_plain(const char *path);
/* Removes the directory and frees its name. */
void scratch_remove(char *path);
