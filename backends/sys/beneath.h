/* Opens paths inside a tree whose content is hostile: never out of it, never through a link, never blocking on a
 * FIFO. All return a new close-on-exec descriptor or a negative errno. */
#pragma once

#include "backends/sys/fd.h"

/* "" names the root itself. O_HANDLE | O_NOFOLLOW opens a link in the last place; any other link is -ELOOP.
 * The path may be longer than PATH_MAX. */
int open_beneath(int root_fd, const char *path, int flags, mode_t mode);
/* The directory that holds `path`, as O_HANDLE. `ret_name` points to the last component of `path`. */
int open_parent_beneath(int root_fd, const char *path, const char **ret_name);
/* Opens a canonical path for reading; a link that has since been put in its way is -ELOOP. */
int root_open(const char *path);
/* For reading; -EINVAL for anything but a regular file. */
int open_regular_beneath(int root_fd, const char *path);
