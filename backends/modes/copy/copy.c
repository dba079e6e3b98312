/* Mode copy: commands work in a snapshot of the source, on any file system. Runs as the caller. */
#include "backends/modes/copy/remask.h"
#include "backends/modes/copy/working_copy.h"

static int create(const struct mode_tree *tree, const struct mode_setup *setup, struct error *err)
{
    struct setup_clock clock = setup_clock_start(tree, setup->timeout_ms);
    cleanup_fd int origin_fd = working_copy_make(tree, MODE_ORIGIN, err);
    if (origin_fd < 0)
        return origin_fd;
    int r = setup_copy(&clock, tree->host_fd, origin_fd, (struct tree_copy_options){.masks = tree->masks}, err);
    return r < 0 ? r : working_copy_complete(&clock, origin_fd, err);
}

static int begin(const struct mode_tree *tree, const struct mode_run *run, struct error *err)
{
    return remask(tree, run, true, err);
}

const struct stage_mode_ops copy_mode = {
    .kind = STAGED_DIRECTORY,
    .create = create,
    .begin = begin,
    .scan = working_copy_scan,
    .mark = working_copy_mark,
    .fork = working_copy_fork,
};
