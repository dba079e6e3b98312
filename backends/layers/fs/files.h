/* Reaching, walking and removing trees whose content is hostile: any depth, any mode, never through a link. Runs as
 * the caller. Errors are negative errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/layers/fs/node.h"
#include "backends/sys/beneath.h"
#include "protocol/base/path.h"

#define OPAQUE_ATTRIBUTE "user.overlay.opaque"
/* Walks do not descend beyond paths of this length. */
#define LIMIT_PATH_BYTES 8192

/* -ESTALE when the file ends early. */
int pread_exact(int fd, void *data, size_t size, int64_t offset);
/* Replaces `name` in one step. With `durable`, the new content is on the disk before the call returns. */
int file_replace(int dir_fd, const char *name, const struct buffer *content, bool durable);
/* Opens a directory of our own for reading, making it first if it is missing. */
int directory_ensure(int dir_fd, const char *name);
/* Adds the names in the directory `path`. A missing directory is an empty one. */
int directory_list(int root_fd, const char *path, struct strv *names);
/* Makes the missing directories above `path`. */
int parents_ensure(int root_fd, const char *path, mode_t mode);
/* Changes the mode of whatever `fd` is, O_HANDLE included. */
int fd_chmod(int fd, mode_t mode);

/* open_beneath() for a tree in the store. Where a mode keeps its owner out, it is lifted for a moment. */
int open_owned(int root_fd, const char *path, int flags);
/* Gives the file at `path` another name. For `owned`, see open_owned(). */
int file_link(int root_fd, const char *path, bool owned, int dir_fd, const char *name);
/* A path whose directory is missing, or is no directory, is absent. */
int owned_stat(int root_fd, const char *path, struct node *ret);
/* The same for any tree, whose modes stay as they are. */
int stat_beneath(int root_fd, const char *path, struct node *ret);
/* What stat_beneath() finds; zero if that fails. */
struct node node_at(int root_fd, const char *path);
/* Whether this error of opening a path means that nothing is there. */
bool means_absent(int code);

/* Whether any process has this file of our own open for writing, or mapped so. True if that cannot be told. */
bool file_has_writers(int root_fd, const char *path);

/* Keeps the directory of the last path open, which makes a pass over sorted paths cheap. */
struct cursor {
    int root_fd;
    int fd; /* or the error that opening it gave */
    struct buffer directory;
    bool valid;
};

#define CURSOR_AT(root) ((struct cursor){.root_fd = (root), .fd = -1})
#define cleanup_cursor CLEANUP(cursor_close)

/* The directory that holds `path`, borrowed until the next call. */
int cursor_parent(struct cursor *cursor, const char *path);
/* The same, after making what is missing of it with `mode`. */
int cursor_ensure_parent(struct cursor *cursor, const char *path, mode_t mode);
/* A path whose directory is missing, or is no directory, is absent. */
int cursor_stat(struct cursor *cursor, const char *path, struct node *ret);
/* node_open() for a node that was just seen there, without the check of its type. */
int cursor_open(struct cursor *cursor, const char *path, const struct node *node, bool owned);
/* Goes on in another tree, or in the same. */
void cursor_move(struct cursor *cursor, int root_fd);
void cursor_close(struct cursor *cursor);

#define WALK_SKIP 1

struct walk {
    int root_fd;
    bool owned; /* see open_owned() */
    /* For every entry, a directory before what it holds. Returns 0, WALK_SKIP to stay out of it, or an error. */
    int (*visit)(void *context, int dir_fd, const char *path, const struct stat *status);
    /* Optional: before the entries of each directory, with `fd` an error if it cannot be read. Without this call, that
     * error ends the walk. Returns as `visit` does. */
    int (*enter)(void *context, int fd, const char *path);
    void *context;
    bool is_unbounded; /* by LIMIT_PATH_BYTES: for a tree that no command has written */
};

/* An `enter` to which a directory that may not be read is empty. */
int walk_past_closed(void *context, int fd, const char *path);

/* Visits everything beneath `start`, in no order. What vanishes meanwhile is passed over. */
int walk_tree(const struct walk *walk, const char *start);
/* The whole tree, by several threads if it is large. walk->context is an array of LIMIT_PARALLEL, one for each. */
int walk_tree_together(const struct walk *walk, size_t context_size);

/* Removes `name` and all beneath it, but never enters another mount. A missing name is a success. */
int tree_remove(int dir_fd, const char *name);
