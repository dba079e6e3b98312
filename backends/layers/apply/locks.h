/* Finds out whether a program has locked a file of the host. Such a program would go on writing to the old file if
 * an apply replaced it. A lock taken through an overlay belongs to the overlay's own inode, and is not seen here. Runs
 * as the caller. */
#pragma once

#include "backends/layers/fs/files.h"

/* Zero-initialised; keeps the kernel's list of locks once that was needed. */
struct lock_list {
    struct buffer text;
};

/* If the regular file `node` at `path` has a POSIX, OFD or flock lock, returns a new string that names the holder as
 * far as the kernel tells, such as "a host program (python3, pid 12)". Otherwise NULL. */
char *lock_find_holder(struct lock_list *list, struct cursor *host, const char *path, const struct node *node);

void lock_list_free(struct lock_list *list);
#define cleanup_lock_list CLEANUP(lock_list_free)
