/* The names in a directory. */
#pragma once

#include "protocol/base/strv.h"

/* Appends all but "." and "..", in no order, from a directory that has just been opened. Returns a negative errno. */
int directory_read(int fd, struct strv *out);
/* The same by path. `dir_fd` may be O_PATH or AT_FDCWD. */
int directory_names(int dir_fd, const char *path, struct strv *out);
