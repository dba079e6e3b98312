/* The files are read, never mapped: a live command can cut them short. */
#include "backends/git/pack.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/git/deflate.h"
#include "protocol/base/alloc.h"

#define INDEX_SIGNATURE 0xff744f6300000002ULL
#define FANOUT_AT 8
#define IDS_AT (FANOUT_AT + 256 * 4)
#define IS_LARGE_OFFSET 0x80000000U
#define DELTA_BY_OFFSET 6
#define DELTA_BY_ID 7
#define LIMIT_DELTA_DEPTH 4096 /* git's own */
#define LIMIT_CHAIN_BYTES (16 * LIMIT_OBJECT_BYTES)
#define LIMIT_PACKED_OBJECTS 10000000
#define PACK_SIGNATURE 0x5041434b00000002ULL
#define CACHE_SLOTS 4093
#define CACHE_BYTES (64L * 1024 * 1024)

static bool read_at(int fd, void *data, size_t size, uint64_t offset)
{
    return offset < INT64_MAX && pread(fd, data, size, (off_t)offset) == (ssize_t)size;
}

/* 0 beyond the end of the file. */
static uint64_t number_at(int fd, uint64_t offset, size_t size)
{
    uint8_t bytes[sizeof(uint64_t)];
    return read_at(fd, bytes, size, offset) ? bytes_take_number(&BYTE_READER(bytes, size), size) : 0;
}

static uint64_t offset_of(int index_fd, size_t id_size, uint64_t position)
{
    uint64_t count = number_at(index_fd, IDS_AT - 4, 4);
    uint64_t offsets_at = IDS_AT + count * (id_size + 4);
    uint64_t offset = number_at(index_fd, offsets_at + position * 4, 4);
    if (offset & IS_LARGE_OFFSET)
        return number_at(index_fd, offsets_at + count * 4 + (offset & ~IS_LARGE_OFFSET) * 8, 8);
    return offset;
}

uint64_t pack_find(const struct pack *pack, const struct object_id *id)
{
    uint64_t first = id->bytes[0];
    uint64_t low = first > 0 ? number_at(pack->index_fd, FANOUT_AT + (first - 1) * 4, 4) : 0;
    for (uint64_t high = number_at(pack->index_fd, FANOUT_AT + first * 4, 4); low < high;) {
        uint64_t middle = low + (high - low) / 2;
        uint8_t bytes[SHA256_ID_BYTES];
        if (!read_at(pack->index_fd, bytes, id->size, IDS_AT + middle * id->size))
            break;
        int order = memcmp(bytes, id->bytes, id->size);
        if (order == 0)
            return number_at(pack->index_fd, 0, 8) == INDEX_SIGNATURE ? offset_of(pack->index_fd, id->size, middle) : 0;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

/* Seven bits to a byte, the lowest first. */
static uint64_t take_size(struct byte_reader *reader)
{
    uint64_t size = 0;
    for (unsigned shift = 0, more = true; more && shift < 56; shift += 7) {
        uint64_t byte = bytes_take_number(reader, 1);
        size |= (byte & 0x7f) << shift;
        more = byte & 0x80;
    }
    return size;
}

/* `present` has a bit for each byte of the number that is not zero. */
static size_t take_sparse_number(struct byte_reader *reader, uint64_t present)
{
    size_t value = 0;
    for (unsigned shift = 0; present; present >>= 1, shift += 8)
        value |= present & 1 ? bytes_take_number(reader, 1) << shift : 0;
    return value;
}

static int apply_delta(const struct buffer *base, const struct buffer *delta, struct buffer *out)
{
    struct byte_reader reader = BYTE_READER(buffer_string(delta), delta->size);
    bool fits = take_size(&reader) == base->size;
    uint64_t size = take_size(&reader);
    if (size > LIMIT_OBJECT_BYTES)
        return -EFBIG;
    while (fits && reader.left > 0 && !reader.failed) {
        uint64_t code = bytes_take_number(&reader, 1);
        struct byte_reader copied = BYTE_READER(buffer_string(base), base->size);
        size_t length = code;
        if (code & 0x80) {
            bytes_take(&copied, take_sparse_number(&reader, code & 0x0f));
            length = take_sparse_number(&reader, code >> 4 & 0x07) ?: 0x10000;
        }
        const uint8_t *piece = bytes_take(code & 0x80 ? &copied : &reader, length);
        fits = piece && length > 0 && length <= size - out->size;
        if (fits)
            buffer_append(out, piece, length);
    }
    return fits && !reader.failed && out->size == size ? 0 : -EBADMSG;
}

struct stored {
    int type;
    uint64_t size; /* of the object or the delta, unpacked */
    uint64_t data_at;
    uint64_t base_at; /* of a delta */
};

static int read_head(const struct pack *pack, size_t id_size, uint64_t offset, struct stored *ret)
{
    uint8_t head[16 + SHA256_ID_BYTES];
    ssize_t size = offset > 0 && offset < INT64_MAX / 2 ? pread(pack->data_fd, head, sizeof(head), (off_t)offset) : 0;
    struct byte_reader reader = BYTE_READER(head, (size_t)MAX(size, 0));
    uint64_t first = bytes_take_number(&reader, 1);
    *ret = (struct stored){first >> 4 & 0x07, (first & 0x0f) | (first & 0x80 ? take_size(&reader) << 4 : 0)};
    if (ret->type == DELTA_BY_OFFSET)
        ret->base_at = offset - bytes_take_varint(&reader);
    const uint8_t *base = ret->type == DELTA_BY_ID ? bytes_take(&reader, id_size) : NULL;
    if (base) {
        struct object_id id = id_from_bytes(base, id_size);
        ret->base_at = pack_find(pack, &id);
    }
    ret->data_at = offset + (uint64_t)(reader.at - head);
    return reader.failed ? -EBADMSG : 0;
}

static int unpack(const struct pack *pack, const struct stored *stored, struct buffer *out)
{
    int64_t r = inflate_file(pack->data_fd, stored->data_at, LIMIT_OBJECT_BYTES, out);
    return r < 0 ? (int)r : out->size == stored->size ? 0 : -EBADMSG;
}

/* The objects that were read last. In the order of a pack, these are the bases of the next deltas. */
struct cache {
    struct cached {
        uint64_t offset;
        int type;
        struct buffer content;
    } slots[CACHE_SLOTS];
    size_t bytes;
};

static void cache_empty(struct cache *cache)
{
    for (size_t i = 0; i < CACHE_SLOTS; i++)
        buffer_free(&cache->slots[i].content);
    memset(cache, 0, sizeof(*cache));
}

static const struct buffer *cache_take(struct cache *cache, struct cached object)
{
    if (cache->bytes + object.content.size > CACHE_BYTES)
        cache_empty(cache);
    struct cached *slot = &cache->slots[object.offset % CACHE_SLOTS];
    cache->bytes += object.content.size - slot->content.size;
    buffer_free(&slot->content);
    *slot = object;
    return &slot->content;
}

static const struct cached *cache_find(const struct cache *cache, uint64_t offset)
{
    const struct cached *slot = cache ? &cache->slots[offset % CACHE_SLOTS] : NULL;
    return slot && offset > 0 && slot->offset == offset ? slot : NULL;
}

/* `cache` may be NULL. */
static int read_chain(const struct pack *pack, size_t id_size, uint64_t offset, const struct cache *cache,
                      struct buffer *out)
{
    cleanup_free struct stored *chain = xmalloc((LIMIT_DELTA_DEPTH + 1) * sizeof(*chain));
    const struct cached *cached = NULL;
    size_t depth = 0;
    int r;
    while ((r = read_head(pack, id_size, offset, &chain[depth])) == 0 && chain[depth].type >= DELTA_BY_OFFSET &&
           depth < LIMIT_DELTA_DEPTH && !cached) {
        offset = chain[depth++].base_at;
        cached = cache_find(cache, offset);
    }
    int type = cached ? cached->type : r < 0 ? 0 : chain[depth].type;
    if (type < OBJECT_COMMIT || type > OBJECT_TAG)
        return -EBADMSG;

    if (cached)
        buffer_append(out, buffer_string(&cached->content), cached->content.size);
    r = cached ? 0 : unpack(pack, &chain[depth], out);
    for (size_t bytes = 0; r == 0 && depth > 0;) {
        cleanup_buffer struct buffer base = *out;
        cleanup_buffer struct buffer delta = {0};
        *out = (struct buffer){0};
        r = unpack(pack, &chain[--depth], &delta);
        bytes += base.size + delta.size;
        if (r == 0)
            r = bytes > LIMIT_CHAIN_BYTES ? -EFBIG : apply_delta(&base, &delta, out);
    }
    return r < 0 ? r : type;
}

int pack_read(const struct pack *pack, size_t id_size, uint64_t offset, struct buffer *out)
{
    return read_chain(pack, id_size, offset, NULL, out);
}

/* What git asks of the two files before it uses them. Returns the number of objects. */
static int64_t check_frame(const struct pack *pack, size_t id_size)
{
    uint64_t count = 0;
    for (uint64_t at = FANOUT_AT; at < IDS_AT; at += 4) {
        if (number_at(pack->index_fd, at, 4) < count)
            return -EBADMSG;
        count = number_at(pack->index_fd, at, 4);
    }
    struct stat index;
    struct stat data;
    uint8_t sums[2][SHA256_ID_BYTES];
    uint64_t least = IDS_AT + count * (id_size + 8) + 2 * id_size;
    if (fstat(pack->index_fd, &index) < 0 || fstat(pack->data_fd, &data) < 0 || (uint64_t)index.st_size < least ||
        (uint64_t)index.st_size > least + (MAX(count, 1) - 1) * 8 ||
        number_at(pack->index_fd, 0, 8) != INDEX_SIGNATURE || number_at(pack->data_fd, 0, 8) != PACK_SIGNATURE ||
        number_at(pack->data_fd, 8, 4) != count ||
        !read_at(pack->index_fd, sums[0], id_size, (uint64_t)index.st_size - 2 * id_size) ||
        !read_at(pack->data_fd, sums[1], id_size, (uint64_t)data.st_size - id_size) ||
        memcmp(sums[0], sums[1], id_size) != 0)
        return -EBADMSG;
    return count > LIMIT_PACKED_OBJECTS ? -EFBIG : (int64_t)count;
}

struct place {
    uint64_t offset;
    uint64_t position; /* in the index */
};

static int compare_places(const void *a, const void *b)
{
    const struct place *left = a;
    const struct place *right = b;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

int pack_each(const struct pack *pack, size_t id_size, bool reads, packed_object_fn *visit, void *context)
{
    int64_t count = check_frame(pack, id_size);
    if (count < 0)
        return (int)count;
    cleanup_free struct place *places = xcalloc((size_t)count + 1, sizeof(*places));
    for (uint64_t i = 0; i < (uint64_t)count; i++)
        places[i] = (struct place){reads ? offset_of(pack->index_fd, id_size, i) : i, i};
    qsort(places, (size_t)count, sizeof(*places), compare_places);

    cleanup_free struct cache *cache = xcalloc(1, sizeof(*cache));
    int r = 0;
    for (const struct place *place = places; r == 0 && place < places + count; place++) {
        uint8_t bytes[SHA256_ID_BYTES] = {0};
        (void)read_at(pack->index_fd, bytes, id_size, IDS_AT + place->position * id_size);
        const struct object_id id = id_from_bytes(bytes, id_size);
        struct cached object = {place->offset};
        object.type = reads ? read_chain(pack, id_size, place->offset, cache, &object.content) : 0;
        const struct buffer *content = cache_take(cache, object);
        r = object.type < 0 ? object.type : visit(context, &id, object.type, content);
    }
    cache_empty(cache);
    return r;
}
