/* The names in a directory. */
#pragma once

#include "protocol/base/strv.h"

/* Appends all but "." and "..", in no order. `dir_fd` may be O_PATH or AT_FDCWD. Returns a negative errno. */
int directory_names(int dir_fd, const char *path, struct strv *out);
