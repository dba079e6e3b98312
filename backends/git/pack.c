/* The files are read, never mapped: a live command can cut them short. */
#include "backends/git/pack.h"

#include <zlib.h>

#include "backends/git/bytes.h"
#include "protocol/base/alloc.h"

#define INDEX_SIGNATURE 0xff744f6300000002ULL
#define FANOUT_AT 8
#define IDS_AT (FANOUT_AT + 256 * 4)
#define IS_LARGE_OFFSET 0x80000000U
#define DELTA_BY_OFFSET 6
#define DELTA_BY_ID 7
#define LIMIT_DELTA_DEPTH 4096 /* git's own */
#define LIMIT_CHAIN_BYTES (16 * LIMIT_OBJECT_BYTES)
#define PIECE_BYTES 4096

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

int inflate_file(int fd, uint64_t offset, size_t limit, struct buffer *out)
{
    uint8_t input[PIECE_BYTES];
    z_stream stream = {0};
    int status = inflateInit(&stream);
    /* No compressor makes its input much larger, but a stream can be endless and yield nothing. */
    while (status == Z_OK && stream.total_out <= limit && stream.total_in <= 2 * limit + PIECE_BYTES) {
        if (stream.avail_in == 0) {
            stream.next_in = input;
            stream.avail_in = (uInt)MAX(pread(fd, input, sizeof(input), (off_t)(offset + stream.total_in)), 0);
        }
        stream.next_out = (Bytef *)buffer_reserve(out, PIECE_BYTES);
        stream.avail_out = PIECE_BYTES;
        status = inflate(&stream, Z_NO_FLUSH);
        buffer_commit(out, PIECE_BYTES - stream.avail_out);
    }
    bool is_too_large = stream.total_out > limit;
    inflateEnd(&stream);
    return is_too_large ? -EFBIG : status == Z_STREAM_END ? 0 : -EBADMSG;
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
    uint64_t data_at;
    uint64_t base_at; /* of a delta */
};

static int read_head(const struct pack *pack, size_t id_size, uint64_t offset, struct stored *ret)
{
    uint8_t head[16 + SHA256_ID_BYTES];
    ssize_t size = offset > 0 && offset < INT64_MAX / 2 ? pread(pack->data_fd, head, sizeof(head), (off_t)offset) : 0;
    struct byte_reader reader = BYTE_READER(head, (size_t)MAX(size, 0));
    uint64_t first = bytes_take_number(&reader, 1);
    if (first & 0x80)
        take_size(&reader);

    *ret = (struct stored){.type = first >> 4 & 0x07};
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

int pack_read(const struct pack *pack, size_t id_size, uint64_t offset, struct buffer *out)
{
    uint64_t deltas[LIMIT_DELTA_DEPTH];
    size_t depth = 0;
    struct stored stored;
    int r;
    while ((r = read_head(pack, id_size, offset, &stored)) == 0 && stored.type >= DELTA_BY_OFFSET &&
           depth < LIMIT_DELTA_DEPTH) {
        deltas[depth++] = stored.data_at;
        offset = stored.base_at;
    }
    if (r < 0 || stored.type < OBJECT_COMMIT || stored.type > OBJECT_TAG)
        return -EBADMSG;

    r = inflate_file(pack->data_fd, stored.data_at, LIMIT_OBJECT_BYTES, out);
    for (size_t bytes = 0; r == 0 && depth > 0;) {
        cleanup_buffer struct buffer base = *out;
        cleanup_buffer struct buffer delta = {0};
        *out = (struct buffer){0};
        r = inflate_file(pack->data_fd, deltas[--depth], LIMIT_OBJECT_BYTES, &delta);
        bytes += base.size + delta.size;
        if (r == 0)
            r = bytes > LIMIT_CHAIN_BYTES ? -EFBIG : apply_delta(&base, &delta, out);
    }
    return r < 0 ? r : stored.type;
}
