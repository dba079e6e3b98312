/* Reads objects from one of git's packs: gitformat-pack(5), with an index of version 2. */
#pragma once

#include "backends/git/object_id.h"
#include "protocol/base/buffer.h"

#define LIMIT_OBJECT_BYTES (128L * 1024 * 1024)

/* As a pack numbers them. */
enum object_type {
    OBJECT_COMMIT = 1,
    OBJECT_TREE,
    OBJECT_BLOB,
    OBJECT_TAG,
};

struct pack {
    int index_fd;
    int data_fd;
};

/* Where the object begins in the pack, or 0. */
uint64_t pack_find(const struct pack *pack, const struct object_id *id);
/* Fills the empty `out`, and returns the object's type or a negative errno. */
int pack_read(const struct pack *pack, size_t id_size, uint64_t offset, struct buffer *out);

/* Appends the zlib stream that begins at `offset`. -EFBIG beyond `limit` bytes. */
int inflate_file(int fd, uint64_t offset, size_t limit, struct buffer *out);
