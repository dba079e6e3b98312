/* The small text files of /proc and of cgroups. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "protocol/base/buffer.h"

/* One write(2), as these files want it. Returns a negative errno. */
int kernel_file_write(int dir_fd, const char *path, const char *format, ...) PRINTF_LIKE(3, 4);
/* The number after `key` at the start of a line ("" for the first line), or a negative errno. A leading 0 means
 * octal. */
int64_t kernel_text_number(const struct buffer *text, const char *key);
int64_t kernel_file_number(int dir_fd, const char *path, const char *key);
/* The same in /proc/PID/`file`. */
int64_t process_file_number(pid_t pid, const char *file, const char *key);
