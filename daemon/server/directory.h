/* The daemon's own directories. */
#pragma once

#include <sys/types.h>

#include "protocol/base/error.h"

/* Makes what is missing of `path` and returns it open (O_PATH), with its canonical name. */
int directory_open_or_make(const char *path, mode_t mode, char **ret_canonical, struct error *err);

/* Prepares and locks the state directory, and sets service.state_dir and service.state_fd. ERROR_BUSY when another
 * daemon has it. */
int state_directory_open(const char *path, struct error *err);
