/* What modes copy and worktree share: once MODE_ORIGIN is filled, making MODE_TREE from it and finding what commands
 * have changed there. Beside the two trees lie a manifest of MODE_TREE and the masks in force. Runs as the caller. */
#pragma once

#include "backends/modes/copy/tree_copy.h"
#include "backends/modes/mode.h"

#define SETUP_TIMEOUT_MS (10L * 60 * 1000)

/* One set-up, under one deadline. */
struct setup_clock {
    const struct mode_tree *tree;
    int64_t timeout_ms;
    int64_t started_ms;
    const char *phase;
    int64_t total; /* 0 while unknown */
    int64_t done;
};

struct setup_clock setup_clock_start(const struct mode_tree *tree, int64_t timeout_ms);
/* Reports progress; fails when the time is up or the client has gone. */
int setup_clock_tick(struct setup_clock *clock, int64_t done, struct error *err);
/* tree_copy() with the clock, and a warning for what was left out. */
int setup_copy(struct setup_clock *clock, int from_fd, int to_fd, struct tree_copy_options options, struct error *err);

/* Both return the descriptor of MODE_ORIGIN or MODE_TREE. */
int working_copy_make(const struct mode_tree *tree, const char *name, struct error *err);
int working_copy_open(const struct mode_tree *tree, const char *name, struct error *err);
/* Makes the rest, once MODE_ORIGIN has been filled under tree->masks. */
int working_copy_complete(struct setup_clock *clock, int origin_fd, struct error *err);

int working_copy_scan(const struct mode_tree *tree, struct strv *paths, struct error *err);
int working_copy_mark(const struct mode_tree *tree, struct scan *recorded, bool edited, struct error *err);
int working_copy_fork(const struct mode_tree *from, const struct mode_tree *to, struct error *err);
