/* The format is that of gitformat-index(5). */

#include "backends/git/index_marks.h"

#include <sha1.h>
#include <stdint.h>
#include <string.h>

#define HEADER_BYTES 12
#define FLAGS_OFFSET 60 /* in an entry, after the cached status and the object's id */
#define MODE_OFFSET 24
#define FLAGS_STAGE 0x30
#define FLAG_MARKED 0x80
#define FLAG_EXTENDED 0x40
#define PATH_BYTES 65536 /* version 4 could otherwise spell paths that grow without end */

struct cursor {
    uint8_t *at;
    uint8_t *end; /* where the checksum begins */
    uint32_t version;
    uint32_t left; /* entries */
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

/* Moves past one entry, whose path goes to the cursor. Returns the first byte of its flags, or NULL: at the end, or
 * with entries left if the index is damaged. */
static uint8_t *next_entry(struct cursor *cursor)
{
    uint8_t *entry = cursor->at;
    if (cursor->left == 0 || cursor->end - entry < FLAGS_OFFSET + 4)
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
    cursor->left--;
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

static int cursor_start(const struct buffer *index, struct cursor *cursor)
{
    uint8_t *bytes = (uint8_t *)index->data;
    if (index->size < HEADER_BYTES + SHA1_DIGEST_LENGTH || memcmp(bytes, "DIRC", 4) != 0)
        return -EBADMSG;
    *cursor = (struct cursor){
        .at = bytes + HEADER_BYTES,
        .end = bytes + index->size - SHA1_DIGEST_LENGTH,
        .version = read_big_endian(bytes + 4),
        .left = read_big_endian(bytes + 8),
    };
    return cursor->version < 2 || cursor->version > 4 ? -EBADMSG : 0;
}

int git_marks_edit(struct buffer *index, git_mark_rule *rule, void *context)
{
    struct cursor cursor;
    if (cursor_start(index, &cursor) < 0 || !checksum_is_valid(index, cursor.end))
        return -EBADMSG;

    bool changed = false;
    for (uint8_t *flags; (flags = next_entry(&cursor));) {
        bool is_marked = *flags & FLAG_MARKED;
        if (rule(context, buffer_string(&cursor.path), is_marked) != is_marked) {
            *flags ^= FLAG_MARKED;
            changed = true;
        }
    }
    buffer_free(&cursor.path);
    if (cursor.left > 0)
        return -EBADMSG;
    if (changed)
        checksum_compute(index, cursor.end);
    return changed;
}

/* An extension that may be ignored has a capital first letter. */
static bool has_only_optional_extensions(const struct cursor *cursor)
{
    const uint8_t *at = cursor->at;
    while (cursor->end - at >= 8 && at[0] >= 'A' && at[0] <= 'Z' && read_big_endian(at + 4) <= cursor->end - at - 8)
        at += 8 + (size_t)read_big_endian(at + 4);
    return at == cursor->end;
}

static void describe_entry(const uint8_t *flags, const struct buffer *path, struct buffer *out)
{
    buffer_printf(out, "%o %x %x %s", read_big_endian(flags - FLAGS_OFFSET + MODE_OFFSET),
                  (flags[0] & FLAGS_STAGE) << 8, flags[0] & FLAG_EXTENDED ? flags[2] << 8 : 0, buffer_string(path));
    buffer_append_byte(out, '\0');
    buffer_append(out, flags - SHA1_DIGEST_LENGTH, SHA1_DIGEST_LENGTH);
}

/* Returns the size of the header and the entries. `description` may be NULL. */
static ssize_t read_entries(const struct buffer *index, struct buffer *description)
{
    struct cursor cursor;
    if (cursor_start(index, &cursor) < 0)
        return -EBADMSG;
    size_t path_bytes = 0;
    for (const uint8_t *flags; path_bytes < LIMIT_GIT_INDEX_BYTES && (flags = next_entry(&cursor));) {
        path_bytes += cursor.path.size;
        if (description)
            describe_entry(flags, &cursor.path, description);
    }
    buffer_free(&cursor.path);
    return cursor.left == 0 && has_only_optional_extensions(&cursor) ? cursor.at - (uint8_t *)index->data : -EBADMSG;
}

int git_index_describe(const struct buffer *index, struct buffer *out)
{
    return read_entries(index, out) < 0 ? -EBADMSG : 0;
}

int git_index_strip(struct buffer *index)
{
    ssize_t size = read_entries(index, NULL);
    if (size < 0)
        return -EBADMSG;
    buffer_truncate(index, (size_t)size + SHA1_DIGEST_LENGTH);
    checksum_compute(index, (uint8_t *)index->data + size);
    return 0;
}
