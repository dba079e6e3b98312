/* Moves a directory that an overlay refuses to rename, in three steps:
 *
 *   1. builds a twin beside the destination, of new directories and hard links to the files;
 *   2. renames the twin to the destination, which is atomic;
 *   3. removes the original.
 *
 * So at every moment each file has a name, and a descriptor that is open on one stays valid. Masked entries stay
 * where they are. Runs as the caller. */
#pragma once

#include "backends/confine/held_call.h"

#define LIMIT_MOVE_DEPTH 256

struct place {
    int parent_fd;
    const char *name;
};

/* Returns 0 or what rename(2) should say: EXDEV, with nothing changed, for a tree that cannot be linked. `flags` are
 * those of renameat2(2). Step 1 is undone once `held` waits no longer. */
int directory_move(const struct held_call *held, struct place from, struct place to, unsigned flags);
/* Leaves the directory where it is, but wholly in the upper layer, where the overlay can exchange it. */
int directory_lift(const struct held_call *held, struct place place);
