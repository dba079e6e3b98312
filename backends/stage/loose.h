/* A mounted layer cannot be frozen. A checkpoint or fork of a live workspace gets a loose layer instead: copies of what
 * differs from the latest checkpoint. Runs as the caller. */
#pragma once

#include "backends/stage/stage.h"

/* Lies over the entry of an older layer, and says that the path is no change any more. */
extern const struct entry loose_no_change;

/* Names in `out` the layers that together hold the tree's present changes. Its index must be up to date. */
int loose_save(struct stage *stage, size_t index, struct strv *out, struct error *err);

/* Opens the named layers as a tree of their own, over the same directory. It borrows all but its layers. */
int loose_open_tree(const struct stage *stage, size_t index, const struct strv *layers, struct tree *out,
                    struct error *err);
/* Whether both describe the same work. Either may be NULL. */
bool entry_same_work(const struct entry *a, const struct entry *b);
