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
#include "protocol/wire/mask_set.h"

#define LIMIT_MOVE_DEPTH 256

struct directory_move {
    int from_parent_fd;
    const char *from_name;
    int to_parent_fd;
    const char *to_name;
    unsigned flags; /* of renameat2(2) */

    const struct mask_set *masks; /* may be NULL */
    const char *path;             /* of the directory, as `masks` names it */

    const struct held_call *held; /* step 1 is undone once this waits no longer */
};

/* Returns 0 or what rename(2) should say: EXDEV, with nothing changed, for a tree that cannot be linked. */
int directory_move(const struct directory_move *move);
