/* A choice of changes is not always one that can be made: a new file needs its new directory, a directory cannot go
 * while something in it stays, and a database goes with its logs. This turns the chosen changes of one tree into
 * the paths that can be applied, or discarded, as `dropped->applied` says. */
#pragma once

#include "backends/layers/changes/change_list.h"
#include "backends/layers/rewrite.h"

void selection_make(const struct change_list *chosen, const struct tree *tree, struct dropped *dropped);
