/* Finds the installed programs that backends run. The search path is the daemon's own, never a client's. */
#pragma once

/* An absolute path, or NULL. */
char *program_find(const char *name);
/* podman if it is installed, else docker, else NULL. */
char *container_engine_find(void);
