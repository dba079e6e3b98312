/* The name of a git object, in either of git's hashes. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define SHA1_ID_BYTES 20
#define SHA256_ID_BYTES 32

/* All zero for none. */
struct object_id {
    uint8_t size;
    uint8_t bytes[SHA256_ID_BYTES];
};

struct id_text {
    char text[2 * SHA256_ID_BYTES + 1];
};

struct id_list {
    struct object_id *items;
    size_t count;
    size_t capacity;
};

/* Git spells "none" as zeros, and both calls read it so. `text` may end early. */
struct object_id id_from_bytes(const void *bytes, size_t id_size);
bool id_from_hex(const char *text, size_t id_size, struct object_id *ret);
struct id_text id_to_hex(const struct object_id *id);

/* Hashes `head` with its NUL, unless it is NULL, and then `data`. */
struct object_id id_hash(size_t id_size, const char *head, const void *data, size_t size);

static inline bool id_equal(const struct object_id *a, const struct object_id *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}
