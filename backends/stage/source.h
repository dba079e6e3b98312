/* What may be a source. Runs as the caller. */
#pragma once

#include "protocol/base/error.h"

/* Refuses what cannot be a source. `home` may be NULL. `ret_obstacle` is NULL where an overlay will work. */
int source_inspect(const char *path, const char *home, const char *state_dir, char **ret_canonical, char **ret_obstacle,
                   struct error *err);
/* The obstacle that is only a drawback (protocol/wire/overlay_obstacle.h), as a new string, or NULL. */
char *source_find_drawback(const char *path, int fd, const char *state_dir);
