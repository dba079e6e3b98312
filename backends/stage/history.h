/* Everything that rearranges a workspace's layers: freezing, merging, checkpoints, rollbacks and forks. Only
 * checkpoints and forks may be made while they are mounted. Runs as the caller. */
#pragma once

#include "backends/layers/rewrite.h"
#include "backends/stage/stage.h"

/* Freezes top layers that have grown large, and keeps the stacks shallow. */
int history_tidy(struct stage *stage, struct error *err);
/* The same, and also drops the unchanged copies that would hide something new of the host's. */
int history_prepare_mount(struct stage *stage, struct error *err);
/* Gives a tree layers that lack what is dropped. The stage must then be saved. */
int history_drop(struct stage *stage, size_t index, const struct dropped *dropped, struct error *err);

/* Moves a checkpoint of the same name. With a NULL name, makes one up. `ret_name` belongs to the stage. */
int history_checkpoint(struct stage *stage, const char *name, const char **ret_name, struct error *err);
int history_find_checkpoint(const struct stage *stage, const char *name, const struct checkpoint **ret,
                            struct error *err);
int history_rollback(struct stage *stage, const char *name, struct error *err);
/* Makes the workspace `id` from the checkpoint `name`, or with NULL from the present. */
int history_fork(struct stage *stage, const char *id, const char *name, struct error *err);
