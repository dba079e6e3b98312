/* The directories of a sandbox that live in memory, such as /dev/shm and /run, and their bound. The kernel enforces it:
 * a write past it fails with ENOSPC. */
#pragma once

#include <sys/statvfs.h>

#include "protocol/policy/policy.h"

/* A shell's FIFOs have a small file system to themselves, so that a command cannot crowd them out. */
#define SHELL_CHANNEL_DIRECTORY "/dev/.shell"
#define SHELL_CHANNEL_BYTES (4L * 1024 * 1024)

/* Inodes take memory that a tmpfs's `size` does not count. */
static inline int64_t tmpfs_inodes_for(int64_t bytes)
{
    return 4096 + bytes / 2048;
}

/* The smallest of layer_bytes, memory_bytes and a quarter of the machine's memory, in whole pages. */
int64_t memory_files_limit(const struct resource_limits *limits);
/* Bounds the bytes and the inodes of the tmpfs whose root is `path` from `dir_fd`. Takes the right to mount. */
int tmpfs_limit(int dir_fd, const char *path, int64_t bytes);
/* Whether it has no block or no inode left. */
bool tmpfs_is_full(const struct statvfs *status);
/* Inside a sandbox: whether /dev/shm or /run has reached the bound. */
bool memory_files_are_full(const struct resource_limits *limits);
