/* For backends with no mount namespace: the command works on the workspace's directories where they lie. */
#pragma once

#include "backends/confine/sandbox.h"

/* Where a staged tree is on the host. */
char *in_place_tree_path(const struct sandbox *sandbox, const struct staged_tree *tree);
/* Points sandbox->paths.source and .tmp at the workspace. Refuses masks that only a mount could apply. */
int in_place_locate(struct sandbox *sandbox, struct error *err);
