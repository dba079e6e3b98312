#include "backends/git/index.h"

#include <sys/stat.h>

#include "backends/git/bytes.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define FLAG_EXTENDED 0x4000
#define NAME_LENGTH 0x0fff
#define PATH_BYTES 65536 /* version 4 could otherwise spell paths that grow without end */

static size_t padding_after(size_t entry_size)
{
    return -entry_size % 8;
}

/* `path` holds that of the entry before. */
static void take_entry(struct byte_reader *reader, struct buffer *path, struct index_file *out)
{
    const uint8_t *start = reader->at;
    const uint8_t *status = bytes_take(reader, sizeof(out->items->status));
    struct index_entry entry = {.mode = (unsigned)bytes_take_number(reader, 4)};
    const uint8_t *owner_and_size = bytes_take(reader, sizeof(entry.owner_and_size));
    const uint8_t *id = bytes_take(reader, out->id_size);
    uint64_t flags = bytes_take_number(reader, 2);
    entry.flags = flags & (INDEX_ASSUME_UNCHANGED | INDEX_STAGE);
    entry.more_flags = flags & FLAG_EXTENDED ? (uint16_t)bytes_take_number(reader, 2) : 0;

    uint64_t dropped = out->version == 4 ? bytes_take_varint(reader) : path->size;
    const char *rest = bytes_take_string(reader);
    bytes_take(reader, out->version == 4 ? 0 : padding_after((size_t)(reader->at - start)));
    reader->failed |= dropped > path->size;
    if (reader->failed)
        return;
    buffer_truncate(path, path->size - dropped);
    buffer_append_string(path, rest);
    reader->failed = path->size > PATH_BYTES || MIN(path->size, (size_t)NAME_LENGTH) != (flags & NAME_LENGTH);

    entry.path = (char *)buffer_string(path);
    entry.id = id_from_bytes(id, out->id_size);
    memcpy(entry.status, status, sizeof(entry.status));
    memcpy(entry.owner_and_size, owner_and_size, sizeof(entry.owner_and_size));
    index_add(out, &entry);
}

/* An extension that may be ignored has a capital first letter. */
static void take_extension(struct byte_reader *reader, struct index_file *out, struct byte_reader *ret_link)
{
    const uint8_t *name = bytes_take(reader, 4);
    uint64_t size = bytes_take_number(reader, 4);
    const uint8_t *data = bytes_take(reader, size);
    if (!data)
        return;
    if (memcmp(name, "link", 4) == 0)
        *ret_link = BYTE_READER(data, size);
    else if (memcmp(name, "TREE", 4) == 0 || memcmp(name, "REUC", 4) == 0)
        buffer_append(&out->extensions, name, 8 + size);
    else
        reader->failed = (name[0] < 'A' || name[0] > 'Z') && memcmp(name, "sdir", 4) != 0;
}

static int parse_file(const struct buffer *bytes, size_t id_size, struct index_file *out, struct byte_reader *ret_link)
{
    struct byte_reader reader = BYTE_READER(buffer_string(bytes), bytes->size - MIN(bytes->size, id_size));
    const uint8_t *signature = bytes_take(&reader, 4);
    *out = (struct index_file){.id_size = id_size, .version = (uint32_t)bytes_take_number(&reader, 4)};
    *ret_link = (struct byte_reader){0};
    reader.failed |= !signature || memcmp(signature, "DIRC", 4) != 0 || out->version < 2 || out->version > 4;

    cleanup_buffer struct buffer path = {0};
    size_t path_bytes = 0;
    for (uint64_t left = bytes_take_number(&reader, 4); left > 0 && !reader.failed; left--) {
        take_entry(&reader, &path, out);
        reader.failed |= (path_bytes += path.size) > LIMIT_GIT_INDEX_BYTES;
    }
    while (reader.left > 0 && !reader.failed)
        take_extension(&reader, out, ret_link);
    if (reader.failed)
        index_free(out);
    return reader.failed ? -EBADMSG : 0;
}

/* An EWAH bitmap: each marker word says how many words of one bit come next, and how many literal words follow. */
static void take_bitmap(struct byte_reader *reader, bool *bits, size_t count)
{
    bytes_take(reader, 4);
    uint64_t size = bytes_take_number(reader, 4) * 8;
    const uint8_t *data = bytes_take(reader, size);
    bytes_take(reader, 4);
    size_t at = 0;
    for (struct byte_reader words = BYTE_READER(data, data ? size : 0); words.left > 0;) {
        uint64_t marker = bytes_take_number(&words, 8);
        for (uint64_t run = (marker >> 1 & UINT32_MAX) * 64; run > 0 && at < count; run--)
            bits[at++] = marker & 1;
        for (uint64_t literals = marker >> 33; literals > 0 && words.left > 0; literals--) {
            uint64_t word = bytes_take_number(&words, 8);
            for (int bit = 0; bit < 64 && at < count; bit++)
                bits[at++] = word >> bit & 1;
        }
    }
}

/* The index's first entries, which have no path, replace those of the shared one that the link marks. */
static int join_shared(struct byte_reader *link, const struct index_file *shared, struct index_file *index)
{
    cleanup_free bool *deleted = xcalloc(shared->count + 1, sizeof(bool));
    cleanup_free bool *replaced = xcalloc(shared->count + 1, sizeof(bool));
    if (link->left > 0) {
        take_bitmap(link, deleted, shared->count);
        take_bitmap(link, replaced, shared->count);
    }
    for (size_t i = 0, next = 0, own = index->count; i < shared->count && !link->failed; i++) {
        if (!replaced[i] && !deleted[i])
            index_add(index, &shared->items[i]);
        if (!replaced[i])
            continue;
        link->failed = deleted[i] || next == own || index->items[next].path[0];
        if (!link->failed) {
            free(index->items[next].path);
            index->items[next++].path = xstrdup(shared->items[i].path);
        }
    }
    index_sort(index);
    return link->failed ? -EBADMSG : 0;
}

static int read_shared(struct byte_reader *link, const struct git_files *beside, struct index_file *index)
{
    const uint8_t *id_bytes = bytes_take(link, index->id_size);
    if (!id_bytes || !beside)
        return -EBADMSG;
    struct object_id id = id_from_bytes(id_bytes, index->id_size);
    if (id.size == 0)
        return 0;
    index->shared_name = xasprintf("sharedindex.%s", id_to_hex(&id).text);
    cleanup_buffer struct buffer bytes = {0};
    cleanup_index_file struct index_file shared = {0};
    if (git_files_read(beside, index->shared_name, LIMIT_GIT_INDEX_BYTES, &bytes) < 0 ||
        parse_file(&bytes, index->id_size, &shared, &(struct byte_reader){0}) < 0)
        return -EBADMSG;
    return join_shared(link, &shared, index);
}

static int compare_entries(const void *left, const void *right)
{
    const struct index_entry *a = left;
    const struct index_entry *b = right;
    return strcmp(a->path, b->path) ?: (a->flags & INDEX_STAGE) - (b->flags & INDEX_STAGE);
}

int index_parse(const struct buffer *bytes, size_t id_size, const struct git_files *beside, struct index_file *out)
{
    struct byte_reader link;
    int r = parse_file(bytes, id_size ?: SHA1_ID_BYTES, out, &link);
    if (r < 0 && id_size == 0)
        r = parse_file(bytes, SHA256_ID_BYTES, out, &link);
    if (r == 0 && link.at)
        r = read_shared(&link, beside, out);
    for (size_t i = 0; r == 0 && i < out->count; i++)
        if (!out->items[i].path[0] || (i > 0 && compare_entries(&out->items[i - 1], &out->items[i]) >= 0))
            r = -EBADMSG;
    if (r < 0)
        index_free(out);
    return r;
}

int index_read(const struct git_files *files, size_t id_size, struct index_file *out)
{
    cleanup_buffer struct buffer bytes = {0};
    int r = git_files_read(files, "index", LIMIT_GIT_INDEX_BYTES, &bytes);
    if (r == -ENOENT)
        *out = (struct index_file){.id_size = id_size, .version = 2};
    return r == -ENOENT ? 0 : r < 0 ? r : index_parse(&bytes, id_size, files, out);
}

static void put_entry(const struct index_file *index, const struct index_entry *entry, struct buffer *out)
{
    size_t start = out->size;
    size_t length = strlen(entry->path);
    buffer_append(out, entry->status, sizeof(entry->status));
    bytes_put_number(out, entry->mode, 4);
    buffer_append(out, entry->owner_and_size, sizeof(entry->owner_and_size));
    buffer_append(out, entry->id.bytes, index->id_size);
    bytes_put_number(out, entry->flags | (entry->more_flags ? FLAG_EXTENDED : 0) | MIN(length, (size_t)NAME_LENGTH), 2);
    bytes_put_number(out, entry->more_flags, entry->more_flags ? 2 : 0);

    size_t common = 0;
    if (index->version == 4) {
        const char *before = entry > index->items ? entry[-1].path : "";
        while (before[common] && before[common] == entry->path[common])
            common++;
        bytes_put_varint(out, strlen(before + common));
    }
    buffer_append(out, entry->path + common, length - common + 1);
    bytes_put_number(out, 0, index->version == 4 ? 0 : padding_after(out->size - start));
}

void index_write(const struct index_file *index, struct buffer *out)
{
    uint32_t version = index->version;
    bool is_sparse = false;
    for (size_t i = 0; i < index->count; i++) {
        version = MAX(version, index->items[i].more_flags ? 3U : 2U);
        is_sparse |= S_ISDIR(index->items[i].mode);
    }
    size_t start = out->size;
    buffer_append_string(out, "DIRC");
    bytes_put_number(out, version, 4);
    bytes_put_number(out, index->count, 4);
    for (size_t i = 0; i < index->count; i++)
        put_entry(index, &index->items[i], out);
    buffer_append(out, buffer_string(&index->extensions), index->extensions.size);
    buffer_append(out, "sdir\0\0\0\0", is_sparse ? 8 : 0);
    struct object_id checksum = id_hash(index->id_size, NULL, out->data + start, out->size - start);
    buffer_append(out, checksum.bytes, checksum.size);
}

void index_free(struct index_file *index)
{
    for (size_t i = 0; i < index->count; i++)
        free(index->items[i].path);
    free(index->items);
    buffer_free(&index->extensions);
    free(index->shared_name);
    *index = (struct index_file){0};
}

struct index_entry *index_find(const struct index_file *index, const char *path)
{
    size_t low = 0;
    for (size_t high = index->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(index->items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < index->count && string_equal(index->items[low].path, path) ? &index->items[low] : NULL;
}

struct index_entry *index_add(struct index_file *index, const struct index_entry *entry)
{
    struct index_entry *added = ARRAY_APPEND(index, (struct index_entry){0});
    *added = *entry;
    added->path = xstrdup(entry->path);
    return added;
}

void index_sort(struct index_file *index)
{
    if (index->count > 1)
        qsort(index->items, index->count, sizeof(*index->items), compare_entries);
}

bool index_entry_same(const struct index_entry *a, const struct index_entry *b)
{
    return a->mode == b->mode && id_equal(&a->id, &b->id) && !((a->flags ^ b->flags) & INDEX_STAGE) &&
           a->more_flags == b->more_flags;
}

void index_describe(const struct index_file *index, struct buffer *out)
{
    for (size_t i = 0; i < index->count; i++) {
        const struct index_entry *entry = &index->items[i];
        buffer_printf(out, "%o %x %x %s%c", entry->mode, entry->flags & INDEX_STAGE, entry->more_flags & 0xff00U,
                      entry->path, '\0');
        buffer_append(out, entry->id.bytes, index->id_size);
    }
}
