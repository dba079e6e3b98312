/* Reaches the user's own daemon where the XDG variables and the home directory put it, starting it if need be. */
#pragma once

#include <stdbool.h>

#include "protocol/base/error.h"

/* Returns a connected socket, and its path as a new string. */
int user_daemon_connect(bool may_start, char **ret_path, struct error *err);
