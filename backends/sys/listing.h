/* The entries of a directory, but for "." and "..", in no order. Errors are negative errno. */
#pragma once

#include <stdint.h>

#include "protocol/base/strv.h"

struct listed_entry {
    const char *name;
    uint64_t inode;
    unsigned char type; /* as d_type, so it may be DT_UNKNOWN */
};

/* `fd` has just been opened. Stops at the first negative result of `visit`, and returns it. */
int directory_each(int fd, int (*visit)(void *context, const struct listed_entry *entry), void *context);
/* The S_IFMT bits of an entry of `fd`, also where the listing has none. 0 if the entry is gone. */
int listed_entry_type(int fd, const struct listed_entry *entry);
/* Appends the names. */
int directory_read(int fd, struct strv *out);
/* The same by path. `dir_fd` may be a handle or AT_FDCWD. */
int directory_names(int dir_fd, const char *path, struct strv *out);
