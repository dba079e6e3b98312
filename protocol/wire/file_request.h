/* The file methods, carried out by the confined child of a sandbox in place of a command, so that they meet the same
 * mounts, masks and rules. Stdin holds the request, and then any content to write. The reply is one record on stdout:
 * an int that is 0 or 1, then an error (0) or what the operation lists below (1). An entry's `info` is three ints: its
 * mode with the type bits, its size, and its modification time in milliseconds. */
#pragma once

#include "protocol/base/pass.h"

enum file_operation {
    FILE_READ,   /* -> int size of the file, int at its end, bytes */
    FILE_WRITE,  /* -> int size of the file */
    FILE_LIST,   /* -> int more follow, int count, then that many of: string name, info */
    FILE_STAT,   /* -> info, string target or NULL */
    FILE_REMOVE, /* -> nothing */
    FILE_OPERATION_COUNT,
};

struct file_request {
    enum file_operation operation;
    const char *path;    /* relative to the source, or absolute as a command sees it */
    int64_t offset;      /* read; write, where -1 replaces the whole file */
    int64_t count;       /* read, write: bytes; list: entries */
    int64_t mode;        /* write: -1 keeps the file's mode, or follows the umask for a new one */
    bool recursive;      /* remove */
    const char *after;   /* list: only names that sort after this one; NULL for all */
    const char *content; /* write: where the child has found it */
};

void pass_file_request(struct pass pass, struct file_request *request);
