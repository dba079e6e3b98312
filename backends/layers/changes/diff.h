/* One pending change as part of a patch that `git apply` accepts. Runs as the caller. */
#pragma once

#include "backends/git/patch.h"
#include "backends/layers/changes/change_list.h"
#include "backends/layers/fs/progress.h"

/* A larger file is named in the patch, but its content is left out. */
#define LIMIT_DIFF_FILE_BYTES (128L * 1024 * 1024)

/* All that comparing needs. It borrows nothing, so the workspace is free while the comparison runs. */
struct diff_input {
    struct patch_side old;
    struct patch_side new;
};

void diff_input_read(const struct change *change, struct diff_input *ret);
/* How many bytes its part of the patch has at the least. */
size_t diff_input_least_bytes(const struct diff_input *input);
void diff_input_free(struct diff_input *input);

/* Appends nothing for what git cannot express: directories, FIFOs, mode bits other than the owner's x. Git refuses to
 * apply anything inside a git directory, so such a change is written as comments. `progress` is asked while a large
 * file is compared, and can stop that at once. */
int diff_write(const struct diff_input *input, const struct progress *progress, struct buffer *out, struct error *err);
