/* What may be a source. Runs as the caller. */
#pragma once

#include "protocol/base/error.h"

/* Refuses what cannot be a source. `home` may be NULL. `ret_obstacle` is NULL where an overlay will work. */
int source_inspect(const char *path, const char *home, const char *state_dir, char **ret_canonical, char **ret_obstacle,
                   struct error *err);
