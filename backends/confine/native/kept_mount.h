/* Takes a workspace's overlays into a mount namespace of their own, where they outlast every sandbox. */
#pragma once

#include "backends/confine/native/shared_mounts.h"
#include "protocol/wire/credentials.h"

/* `shared` is a live session's, or an earlier result, and is reduced to the trees. `memory_store_fd` is the namespace
 * of the workspace's store in memory, or -1. Makes the process the caller, in the user namespace that owns the mounts.
 */
int kept_mount_take(struct shared_mounts *shared, int memory_store_fd, const struct credentials *caller,
                    struct error *err);
