/* The emptied directories of one-shot workspaces, kept for the next ones: on most file systems, making and removing
 * them costs more than the rest of a run's work. A leftover is `leftover.NUMBER` in the store, and is claimed by
 * renaming it. Only the worker that made it knows what it is fit for. Runs as the caller. */
#pragma once

#include "backends/stage/stage.h"

/* Takes the place of removing the workspace's directory, which is locked and has lost its state, and its one layer.
 * No descriptor of either may be left anywhere. After false, whatever remains of them is the caller's to remove. */
bool leftover_keep(const struct stage_spec *spec, const char *layer);
/* Gives a new workspace its directory, if there is one that is fit for it. */
bool leftover_take(const struct stage_spec *spec);
/* And its first layer, once that directory is locked: until then a collection would find the layer unused. */
bool leftover_take_layer(const struct stage *stage, const char *layer);
/* Removes all of a store's, whichever worker made them. */
void leftovers_remove(int store_fd);
