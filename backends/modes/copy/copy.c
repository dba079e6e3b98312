/* Mode copy: commands work in a snapshot of the source, on any file system. Runs as the caller. */
#include "backends/modes/copy/remask.h"
#include "backends/modes/copy/working_copy.h"

static int create(const struct mode_tree *tree, const struct mode_setup *setup, struct error *err)
{
    return working_copy_create(tree, tree->host_fd, tree->masks, setup->timeout_ms, err);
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
