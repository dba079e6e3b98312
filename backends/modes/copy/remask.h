/* Keeps the two trees of a workspace in step with masks that have changed since they were copied: a new policy, or a
 * file that has become a secret. None of this counts as a change. Runs as the caller. */
#pragma once

#include "backends/modes/mode.h"

int remask_remember(const struct mode_tree *tree, struct error *err);
int remask_recall(const struct mode_tree *tree, struct mask_set *out, struct error *err);
/* With `reveal`, what is no longer masked is copied in from the host. Otherwise it stays as it is. */
int remask(const struct mode_tree *tree, const struct mode_run *run, bool reveal, struct error *err);
