/* What a system may offer beyond POSIX. Each call may give -EOPNOTSUPP, and the copier then does without it. */
#pragma once

#include <sys/types.h>

/* Makes `to_fd` share all the blocks of `from_fd`. */
int fast_clone(int from_fd, int to_fd);
/* Copies up to `size` bytes at `offset` inside the kernel. Returns how many; 0 at the end of the file. */
ssize_t fast_copy_range(int from_fd, int to_fd, off_t offset, size_t size);
/* The first run of data at or after `offset`. Returns 0 when only a hole is left, else 1. */
int fast_next_data(int fd, off_t offset, off_t *ret_start, off_t *ret_end);
