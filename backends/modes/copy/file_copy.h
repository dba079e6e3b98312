/* Copies the content of one regular file. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

/* `to_fd` is empty. Holes stay holes. Gives -ECANCELED soon after `*stop` becomes true. */
int file_copy_content(int from_fd, int to_fd, const struct stat *status, const atomic_bool *stop);
