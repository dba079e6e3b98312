/* A node is what one path held at one moment: enough to tell later whether it still holds the same. Runs as the
 * caller. Errors are negative errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "backends/git/text_merge.h"
#include "backends/layers/fs/progress.h"
#include "backends/sys/file_access.h"
#include "protocol/base/io.h"

/* XXH3, 128 bits. It tells accidents apart, not forgeries, so nothing that guards the host rests on it alone. */
struct digest {
    uint64_t low;
    uint64_t high;
};

enum node_flag {
    NODE_DIGEST = 1 << 0,    /* `digest` is set */
    NODE_RACY = 1 << 1,      /* seen so soon after a write that another write might leave the times as they are */
    NODE_LINKED = 1 << 2,    /* a file with several names */
    NODE_GIT_INDEX = 1 << 3, /* the digest leaves out git's cached stat data, so the size says nothing */
};

/* Stored as it is in a layer's index. All zero where the path is absent. */
struct node {
    uint32_t mode;
    uint32_t flags;
    int64_t size;
    int64_t mtime_ns;
    int64_t ctime_ns;
    uint64_t inode;
    struct digest digest;
};

static inline bool node_exists(const struct node *node)
{
    return node->mode != 0;
}

static inline bool node_has_content(const struct node *node)
{
    return S_ISREG(node->mode) || S_ISLNK(node->mode);
}

static inline bool node_same_type(const struct node *a, const struct node *b)
{
    return (a->mode & S_IFMT) == (b->mode & S_IFMT);
}

struct digest digest_of(const void *data, size_t size);

struct node node_from_stat(const struct stat *status);
/* Never follows a link. A missing name is a zero node, not an error. */
int node_stat(int dir_fd, const char *name, struct node *ret);
/* The same inode, size, mode and modification time: what a rename or a new hard link leaves alone. */
bool node_same_file(const struct node *a, const struct node *b);
/* A file that exists, with the same change time too. */
bool node_same_version(const struct node *a, const struct node *b);
/* Whether the times alone prove that nothing was written since `earlier` was seen. */
bool node_untouched(const struct node *earlier, const struct node *now);
/* Whether the types and sizes leave it open that the contents are equal. */
bool node_may_equal(const struct node *a, const struct node *b);
/* Whether both have digests, and those are equal. */
bool node_same_digest(const struct node *a, const struct node *b);

/* Opens `path` for the calls below; -ESTALE if its type is no longer that of `node`. For `owned`, see open_owned(). */
int node_open(int root_fd, const char *path, const struct node *node, bool owned);
/* Sets the digest of a file or link. Holes cost nothing. */
int node_digest(int fd, struct node *node);
/* Opens and digests, unless the node has a digest already or has no content. */
int node_digest_at(int root_fd, const char *path, struct node *node, bool owned);
/* Sets the digest of a file or a link from its whole content. */
void node_digest_content(struct node *node, const struct buffer *content);
/* Appends the bytes of a file or the target of a link; -EFBIG beyond `limit`. */
int node_read(int fd, const struct node *node, size_t limit, struct buffer *out);

/* Creates `name` with the type, mode and modification time of `node` and the content of `from_fd`, holes included. A
 * directory is made empty and with mode 0700, for node_finish_directory(). `ret`, which may be NULL, describes the
 * copy, digest included. A file keeps the outline of its ACL, without which its mode would say too much. */
int node_copy(int from_fd, const struct node *node, int dir_fd, const char *name, struct node *ret);
/* The same where the content is in memory. */
int node_write(const struct buffer *content, const struct node *node, int dir_fd, const char *name, struct node *ret);
/* Both of the above for a file on the host, which gets `access`. Its mode may come out narrower. */
int node_copy_as(int from_fd, const struct node *node, const struct file_access *access, int dir_fd, const char *name,
                 struct node *ret);
int node_write_as(const struct buffer *content, const struct node *node, const struct file_access *access, int dir_fd,
                  const char *name, struct node *ret);
/* Gives `access` to a directory that is still empty, and `mode` with all rights for its owner. Narrows `mode` likewise.
 */
int node_prepare_directory(int dir_fd, const char *name, const struct file_access *access, mode_t *mode);
int node_finish_directory(int root_fd, const char *path, const struct node *node);

/* Reads `size` bytes, skipping holes, into the empty file `to_fd` unless that is -1, and into the digest `ret` unless
 * that is NULL. -ESTALE when the file ends early. */
int content_transfer(int from_fd, int64_t size, int to_fd, const struct progress *progress, struct digest *ret);
/* Whether `now`, at `path` under `root_fd`, has the type and content that `known` had. May add a digest to `now`. */
bool content_is_same(const struct node *known, int root_fd, const char *path, struct node *now, bool owned);
