/* A choice of changes is not always one that can be made: a new file needs its new directory, a directory cannot go
 * while something in it stays, and a database goes with its logs. These turn the chosen changes of one tree into a
 * sorted list of paths that can. */
#pragma once

#include "backends/layers/changes/change_list.h"

void selection_for_apply(const struct change_list *chosen, const struct tree *tree, struct strv *ret);
void selection_for_discard(const struct change_list *chosen, const struct tree *tree, struct strv *ret);
