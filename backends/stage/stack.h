/* Everything that rearranges a workspace's stacks of layers: freezing, merging, checkpoints, rollbacks and forks. Only
 * checkpoints and forks may be made while they are mounted. Runs as the caller. */
#pragma once

#include "backends/layers/rewrite.h"
#include "backends/stage/stage.h"

/* Freezes top layers that have grown large, and keeps the stacks shallow. */
int stack_tidy(struct stage *stage, struct error *err);
/* The same, and also drops the unchanged copies that would hide something new of the host's. */
int stack_prepare_mount(struct stage *stage, struct error *err);
/* Gives a tree layers that lack what is dropped. The stage must then be saved. */
int stack_drop(struct stage *stage, size_t index, const struct dropped *dropped, struct error *err);

/* Names frozen layers that hold what the trees hold now. They last only if the stage is saved with a use for them. */
int stack_capture(struct stage *stage, struct checkpoint *out, struct error *err);
/* Moves a checkpoint of the same name. With a NULL name, makes one up. `ret_name` belongs to the stage. */
int stack_checkpoint(struct stage *stage, const char *name, const char **ret_name, struct error *err);
/* Puts the checkpoint's layers in the place of the trees'. */
int stack_switch(struct stage *stage, const struct checkpoint *checkpoint, struct error *err);
/* Makes the workspace `id` of the checkpoint's layers. The stage must have been saved as shared. */
int stack_fork(struct stage *stage, const char *id, const struct checkpoint *checkpoint, struct error *err);
