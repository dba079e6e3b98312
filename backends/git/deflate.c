#include "backends/git/deflate.h"

#include <errno.h>
#include <unistd.h>
#include <zlib.h>

#include "protocol/base/alloc.h"

#define PIECE_BYTES 4096

int64_t inflate_file(int fd, uint64_t offset, size_t limit, struct buffer *out)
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
    int64_t used = (int64_t)stream.total_in;
    inflateEnd(&stream);
    return is_too_large ? -EFBIG : status == Z_STREAM_END ? used : -EBADMSG;
}

bool bytes_inflate(struct byte_reader *reader, size_t limit, struct buffer *out)
{
    uLongf size = limit;
    uLong used = reader->left;
    if (reader->failed || uncompress2((Bytef *)buffer_reserve(out, limit), &size, reader->at, &used) != Z_OK)
        return false;
    buffer_commit(out, size);
    return bytes_take(reader, used) != NULL;
}

void bytes_deflate(const struct buffer *content, struct buffer *out)
{
    uLongf size = compressBound(content->size);
    if (compress2((Bytef *)buffer_reserve(out, size), &size, (const Bytef *)buffer_string(content), content->size,
                  Z_BEST_SPEED) != Z_OK)
        out_of_memory();
    buffer_commit(out, size);
}
