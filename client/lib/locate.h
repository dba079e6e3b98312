/* Where daemons are: their sockets, and the files of the user's own. */
#pragma once

#include "protocol/base/error.h"

#define SYSTEM_SOCKET "/run/sandboxd/sandboxd.sock"

struct user_paths {
    char *socket;
    char *state_dir;
    char *config; /* may not exist */
};

/* From the XDG variables and the home directory. */
int user_paths_find(struct user_paths *ret, struct error *err);
void user_paths_free(struct user_paths *paths);

/* The sandboxd beside this program, at the prefix that the library was built for, or on PATH; NULL if none is. */
char *daemon_program_find(void);
