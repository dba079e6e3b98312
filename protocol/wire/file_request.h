/* The file methods, carried out by the confined child of a sandbox in place of a command, so that they meet the same
 * mounts, masks and rules. The request is the argument vector, content to write arrives on stdin, and the reply is
 * one record on stdout: an int that is 0 or 1, then an error (0) or what the operation lists below (1). */
#pragma once

#include "protocol/base/record.h"

enum file_operation {
    FILE_READ,   /* -> int size of the file, int at its end, bytes */
    FILE_WRITE,  /* -> int size of the file */
    FILE_LIST,   /* -> int more follow, int count, then that many of: string name, a file_info */
    FILE_STAT,   /* -> a file_info, string target or NULL */
    FILE_REMOVE, /* -> nothing */
    FILE_OPERATION_COUNT,
};

struct file_request {
    enum file_operation operation;
    const char *path;  /* relative to the source, or absolute as a command sees it */
    int64_t offset;    /* read; write, where -1 replaces the whole file */
    int64_t count;     /* read, write: bytes; list: entries */
    int64_t mode;      /* write: -1 keeps the file's mode, or follows the umask for a new one */
    bool recursive;    /* remove */
    const char *after; /* list: only names that sort after this one; "" for all */
};

struct file_info {
    uint32_t mode; /* with the type bits */
    int64_t size;
    int64_t mtime_ms;
};

void file_request_encode(const struct file_request *request, struct strv *argv);
/* `ret` points into `argv`. */
int file_request_decode(char **argv, struct file_request *ret, struct error *err);

void file_info_encode(const struct file_info *info, struct buffer *out);
void file_info_decode(struct record *record, struct file_info *out);
