#include "backends/modes/mode.h"

/* Mode tmpfs is an overlay whose store is a tmpfs. */
static const struct stage_mode_ops overlay_mode = {.kind = STAGED_OVERLAY};

const struct stage_mode_ops *const stage_modes[MODE_COUNT] = {
    [MODE_OVERLAY] = &overlay_mode,   [MODE_TMPFS] = &overlay_mode, [MODE_COPY] = &copy_mode,
    [MODE_WORKTREE] = &worktree_mode, [MODE_DIRECT] = &direct_mode,
};
