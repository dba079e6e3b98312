/* One pending change as part of a patch that `git apply` accepts. Hunks and binary deltas come from libgit2; the
 * headers are ours, since libgit2 knows the modes and names only of what is in a repository. Runs as the caller. */
#pragma once

#include "backends/layers/change_list.h"
#include "backends/layers/progress.h"

/* A larger file is named in the patch, but its content is left out. */
#define LIMIT_DIFF_FILE_BYTES (128L * 1024 * 1024)

/* One version of a change's path. */
struct diff_side {
    char *path;
    unsigned mode; /* as git has it; 0 when there is no file or link */
    struct buffer content;
    bool unread; /* too large, or taken away meanwhile by the host or a live run */
    bool in_git;
};

/* All that comparing needs. It borrows nothing, so the workspace is free while the comparison runs. */
struct diff_input {
    struct diff_side old;
    struct diff_side new;
    bool changes_type;
};

void diff_input_read(const struct change *change, struct diff_input *ret);
/* How many bytes its part of the patch has at the least. */
size_t diff_input_least_bytes(const struct diff_input *input);
void diff_input_free(struct diff_input *input);

/* Appends nothing for what git cannot express: directories, FIFOs, mode bits other than the owner's x. Git refuses to
 * apply anything inside a git directory, so such a change is written as comments. `progress` is asked while a large
 * file is compared, and can stop that at once. */
int diff_write(const struct diff_input *input, const struct progress *progress, struct buffer *out, struct error *err);
