/* The table of staging modes. A mode only decides where a command writes and finds out which paths it wrote; layers,
 * bases, change sets, apply, checkpoints and forks are the same code for all of them. Runs as the caller.
 *
 * STAGED_OVERLAY    The kernel writes straight into the top layer, so the mode has nothing to do.
 * STAGED_DIRECTORY  The mode makes two equal trees in its directory: MODE_ORIGIN, which no command sees and bases are
 *                 read from, and MODE_TREE, which commands write. Whatever `scan` names is copied into the top layer.
 *                 After an apply, discard, rollback or fork the stage edits both trees itself and calls `mark`. It
 *                 never writes a file of MODE_ORIGIN in place, so forks may share those files as hard links.
 * STAGED_DIRECT     Nothing is staged; `report` tells what a run did. */
#pragma once

#include "backends/layers/record/scan.h"
#include "protocol/wire/staging.h"

#define MODE_ORIGIN "origin"
#define MODE_TREE "tree"

/* One tree of a workspace: the source, or the git directory that a linked worktree shares. */
struct mode_tree {
    const char *path; /* on the host */
    int host_fd;      /* -1 when the directory is gone, which only `scan` and `mark` ever see */
    bool is_git_dir;
    int dir_fd; /* the mode's own directory; it starts empty and is removed with the workspace */
    const struct mask_set *masks;
    const struct progress *progress;
    struct strv *warnings;
};

struct mode_setup {
    const char *branch; /* may be NULL */
    int64_t timeout_ms; /* 0 is none, -1 the mode's default */
};

struct mode_run {
    int64_t cursor; /* names this run until it has ended */
    bool alone;     /* no process of the workspace is alive */
};

/* A mode leaves NULL whatever it does not need. */
struct stage_mode_ops {
    enum staged_kind kind;

    int (*create)(const struct mode_tree *tree, const struct mode_setup *setup, struct error *err);
    /* Before every run, and after the last changes were scanned: the place to apply masks that are new. */
    int (*begin)(const struct mode_tree *tree, const struct mode_run *run, struct error *err);

    /* STAGED_DIRECTORY. Adds, in any order, every path of MODE_TREE that may differ from what it was at the last `mark`
     * (or `create`, or `fork`), with everything beneath a directory that came or went. Too many is harmless. */
    int (*scan)(const struct mode_tree *tree, struct strv *paths, struct error *err);
    /* These paths are on record as they were sighted. With `edited`, we have just written them, with no command
     * running. */
    int (*mark)(const struct mode_tree *tree, struct scan *recorded, bool edited, struct error *err);
    /* Gives `to` a MODE_ORIGIN and a MODE_TREE that both equal the MODE_ORIGIN of `from`. */
    int (*fork)(const struct mode_tree *from, const struct mode_tree *to, struct error *err);

    /* STAGED_DIRECT. Adds an entry for each path that differs from what it was at this run's `begin`. */
    int (*report)(const struct mode_tree *tree, const struct mode_run *run, struct index_draft *out, struct error *err);
};

extern const struct stage_mode_ops copy_mode, worktree_mode, direct_mode;

/* NULL for MODE_AUTO, which the server resolves. */
extern const struct stage_mode_ops *const stage_modes[MODE_COUNT];
