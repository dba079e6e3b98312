/* Paths on the host with their links resolved, whether or not they exist. Runs as the caller. */
#pragma once

#include "protocol/base/strv.h"

#define LIMIT_LINKS_IN_A_PATH 40

/* Resolves the absolute `path` as far as it exists, and adds the rest as it is spelled. Links under /proc, which
 * depend on who asks, are not followed. `steps`, which may be NULL, gets each entry that was passed on the way. */
int host_path_resolve(const char *path, struct strv *steps, char **ret);
/* Replaces each path with its resolved form, where it has one. */
void host_paths_resolve(struct strv *paths);
