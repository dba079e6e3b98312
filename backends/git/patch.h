/* The format that `git apply` reads. Hunks and binary deltas come from libgit2; the headers are ours, since libgit2
 * knows the modes and names only of what is in a repository. Pure. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

/* One version of a path. */
struct patch_side {
    char *path;
    unsigned mode; /* from git_patch_mode(); 0 when there is no file or link */
    struct buffer content;
    bool unread; /* too large, or taken away meanwhile by the host or a live run */
    bool in_git; /* lies in a git directory, where git refuses to apply anything */
};

unsigned git_patch_mode(mode_t mode);
/* Appends nothing if the sides are the same. A large file can take minutes, and cannot be interrupted. */
int git_patch_append(struct buffer *out, const struct patch_side *old, const struct patch_side *new, struct error *err);
