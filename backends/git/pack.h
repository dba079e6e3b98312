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

/* Stops the pass with a negative result. */
typedef int packed_object_fn(void *context, const struct object_id *id, int type, const struct buffer *content);
/* Visits all that the index lists; unless it `reads`, with neither type nor content. -EBADMSG for a pack that git would
 * not use. */
int pack_each(const struct pack *pack, size_t id_size, bool reads, packed_object_fn *visit, void *context);
