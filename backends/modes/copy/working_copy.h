/* What modes copy and worktree share: once MODE_ORIGIN is filled, making MODE_TREE from it and finding what commands
 * have changed there. Beside the two trees lie a manifest of MODE_TREE and the masks in force. Runs as the caller. */
#pragma once

#include "backends/modes/copy/tree_copy.h"
#include "backends/modes/mode.h"

#define SETUP_TIMEOUT_MS (10L * 60 * 1000)

struct setup_clock setup_clock_start(const struct mode_tree *tree, int64_t timeout_ms);

/* Both return the descriptor of MODE_ORIGIN or MODE_TREE. */
int working_copy_make(const struct mode_tree *tree, const char *name, struct error *err);
int working_copy_open(const struct mode_tree *tree, const char *name, struct error *err);
/* Makes the rest, once MODE_ORIGIN has been filled under tree->masks. */
int working_copy_complete(const struct mode_tree *tree, struct setup_clock *clock, int origin_fd, struct error *err);
/* Both steps, with a copy of `from_fd` as MODE_ORIGIN. `masks` is NULL where they have been applied to that already. */
int working_copy_create(const struct mode_tree *tree, int from_fd, const struct mask_set *masks, int64_t timeout_ms,
                        struct error *err);

int working_copy_scan(const struct mode_tree *tree, struct strv *paths, struct error *err);
int working_copy_mark(const struct mode_tree *tree, struct scan *recorded, bool edited, struct error *err);
int working_copy_fork(const struct mode_tree *from, const struct mode_tree *to, struct error *err);
