/* Writes the files of a commit into an empty directory. Runs as the caller, and runs nothing that the repository
 * configures: libgit2 has no hooks, and no filters but its own for line endings and $Id$. */
#pragma once

#include <git2.h>

#include "backends/modes/copy/working_copy.h"

/* Sets `err` from libgit2's last error. */
int git_failure(struct error *err, const char *what);

int checkout_files(const struct mode_tree *tree, struct setup_clock *clock, git_commit *commit, int root_fd,
                   struct error *err);
/* Replaces the index in `git_fd` with one that matches the commit. */
int checkout_index(git_commit *commit, int git_fd, struct error *err);
