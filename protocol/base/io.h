/* Blocking reads and writes that finish their job, and the clocks. Errors are negative errno. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

int write_all(int fd, const void *data, size_t size);
/* Appends everything up to the end of the file; -EFBIG when that is more than `limit` bytes. */
int read_all(int fd, size_t limit, struct buffer *out);
int read_file_at(int dir_fd, const char *path, size_t limit, struct buffer *out);
/* Makes a file durable, or the entries of a directory. */
int sync_path(const char *path);
/* Makes the directory that the first `length` bytes of `path` name, and those above it, where they are missing. */
int make_directories(const char *path, size_t length, mode_t mode, struct error *err);

#define NS_PER_US 1000L
#define NS_PER_MS 1000000L
#define NS_PER_SECOND 1000000000L
#define NEVER INT64_MAX /* as a deadline */

int64_t clock_ns(clockid_t clock);
#define realtime_ns() clock_ns(CLOCK_REALTIME)
#define realtime_ms() (clock_ns(CLOCK_REALTIME) / NS_PER_MS)
#define monotonic_us() (clock_ns(CLOCK_MONOTONIC) / NS_PER_US)
#define monotonic_ms() (clock_ns(CLOCK_MONOTONIC) / NS_PER_MS)
