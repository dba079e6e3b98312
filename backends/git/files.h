/* A git directory as something that files can be read from: the host's, or a workspace's version of it, which exists
 * only as layers. Its content is hostile. Runs as the caller. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/strv.h"

/* Embed it as the first member. Paths are relative to the git directory. */
struct git_files {
    /* A regular file, or a negative errno: -ENOENT for anything else. */
    int (*open)(const struct git_files *files, const char *path);
    /* Adds every name that may be a file at any depth beneath the directory. */
    void (*list)(const struct git_files *files, const char *directory, struct strv *out);
};

/* Appends a whole file; -EFBIG beyond `limit`. */
int git_files_read(const struct git_files *files, const char *path, size_t limit, struct buffer *out);

/* A directory as it is. No link beneath it is followed. */
struct plain_git_files {
    struct git_files files;
    int root_fd;           /* borrowed, like the next */
    const char *directory; /* beneath the root; may be "" */
};

struct plain_git_files plain_git_files(int root_fd, const char *directory);

/* A file that is to be written into a git directory. */
struct git_write {
    char *path;
    struct buffer content;
    bool is_removal;
};

/* Zero-initialised is empty. */
struct git_writes {
    struct git_write *items;
    size_t count;
    size_t capacity;
};

/* Copies the path, and takes the content. Without `content`, the file is to go. */
void git_writes_add(struct git_writes *writes, const char *path, struct buffer *content);
void git_writes_free(struct git_writes *writes);
#define cleanup_git_writes CLEANUP(git_writes_free)
