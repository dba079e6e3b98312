/* The format is that of gitformat-index(5). */

#include "backends/stage/masks/git_marks.h"

#include <sha1.h>
#include <stdint.h>
#include <string.h>

#define HEADER_BYTES 12
#define FLAGS_OFFSET 60 /* in an entry, after the cached status and the object's id */
#define FLAG_MARKED 0x80
#define FLAG_EXTENDED 0x40
#define PATH_BYTES 65536 /* version 4 could otherwise spell paths that grow without end */

struct cursor {
    uint8_t *at;
    uint8_t *end; /* where the checksum begins */
    uint32_t version;
    struct buffer path;
};

static uint32_t read_big_endian(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

/* Version 4 says how much of the last path to drop. Returns where the rest of the path begins, or NULL. */
static uint8_t *drop_path_end(struct cursor *cursor, uint8_t *at)
{
    for (size_t drop = 0; at < cursor->end; at++, drop = (drop + 1) << 7) {
        drop |= *at & 0x7f;
        if (drop > cursor->path.size)
            return NULL;
        if (!(*at & 0x80)) {
            buffer_truncate(&cursor->path, cursor->path.size - drop);
            return at + 1;
        }
    }
    return NULL;
}

/* Moves past one entry, whose path goes to the cursor. Returns the first byte of its flags, or NULL. */
static uint8_t *next_entry(struct cursor *cursor)
{
    uint8_t *entry = cursor->at;
    if (cursor->end - entry < FLAGS_OFFSET + 4)
        return NULL;
    uint8_t *flags = entry + FLAGS_OFFSET;
    uint8_t *name = flags + (*flags & FLAG_EXTENDED ? 4 : 2);
    if (cursor->version == 4)
        name = drop_path_end(cursor, name);
    else
        buffer_truncate(&cursor->path, 0);
    uint8_t *name_end = name ? memchr(name, '\0', (size_t)(cursor->end - name)) : NULL;
    if (!name_end || cursor->path.size + (size_t)(name_end - name) > PATH_BYTES)
        return NULL;
    buffer_append(&cursor->path, name, (size_t)(name_end - name));
    /* The padding stays within the checksum at worst, and the next entry is then refused. */
    cursor->at = cursor->version == 4 ? name_end + 1 : entry + ((size_t)(name_end - entry) + 8) / 8 * 8;
    return flags;
}

static void checksum_compute(const struct buffer *index, uint8_t digest[static SHA1_DIGEST_LENGTH])
{
    SHA1_CTX context;
    SHA1Init(&context);
    SHA1Update(&context, (const uint8_t *)index->data, index->size - SHA1_DIGEST_LENGTH);
    SHA1Final(digest, &context);
}

/* With index.skipHash, git leaves it zero. */
static bool checksum_is_valid(const struct buffer *index, const uint8_t *checksum)
{
    uint8_t expected[SHA1_DIGEST_LENGTH] = {0};
    if (memcmp(checksum, expected, sizeof(expected)) != 0)
        checksum_compute(index, expected);
    return memcmp(checksum, expected, sizeof(expected)) == 0;
}

static int edit_entries(struct cursor *cursor, uint32_t count, git_mark_rule *rule, void *context)
{
    bool changed = false;
    for (uint32_t i = 0; i < count; i++) {
        uint8_t *flags = next_entry(cursor);
        if (!flags)
            return -EBADMSG;
        bool is_marked = *flags & FLAG_MARKED;
        if (rule(context, buffer_string(&cursor->path), is_marked) != is_marked) {
            *flags ^= FLAG_MARKED;
            changed = true;
        }
    }
    return changed;
}

int git_marks_edit(struct buffer *index, git_mark_rule *rule, void *context)
{
    uint8_t *bytes = (uint8_t *)index->data;
    if (index->size < HEADER_BYTES + SHA1_DIGEST_LENGTH || memcmp(bytes, "DIRC", 4) != 0)
        return -EBADMSG;
    struct cursor cursor = {
        .at = bytes + HEADER_BYTES,
        .end = bytes + index->size - SHA1_DIGEST_LENGTH,
        .version = read_big_endian(bytes + 4),
    };
    if (cursor.version < 2 || cursor.version > 4 || !checksum_is_valid(index, cursor.end))
        return -EBADMSG;

    int r = edit_entries(&cursor, read_big_endian(bytes + 8), rule, context);
    buffer_free(&cursor.path);
    if (r > 0)
        checksum_compute(index, cursor.end);
    return r;
}
