#include "backends/git/bytes.h"

#include <string.h>

const uint8_t *bytes_take(struct byte_reader *reader, uint64_t size)
{
    reader->failed |= size > reader->left;
    if (reader->failed)
        return NULL;
    reader->at += size;
    reader->left -= size;
    return reader->at - size;
}

uint64_t bytes_take_number(struct byte_reader *reader, size_t size)
{
    const uint8_t *bytes = bytes_take(reader, size);
    uint64_t value = 0;
    for (size_t i = 0; bytes && i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

uint64_t bytes_take_varint(struct byte_reader *reader)
{
    for (uint64_t value = 0; value < 1ULL << 63; value = (value + 1) << 7) {
        uint64_t byte = bytes_take_number(reader, 1);
        value |= byte & 0x7f;
        if (!(byte & 0x80))
            return value;
        if (value >> 56)
            break;
    }
    reader->failed = true;
    return 0;
}

const char *bytes_take_string(struct byte_reader *reader)
{
    return (const char *)bytes_take(reader, strnlen((const char *)reader->at, reader->left) + 1);
}

void bytes_put_number(struct buffer *out, uint64_t value, size_t size)
{
    while (size-- > 0)
        buffer_append_byte(out, (char)(value >> 8 * size));
}

void bytes_put_varint(struct buffer *out, uint64_t value)
{
    uint8_t bytes[10];
    size_t at = sizeof(bytes);
    bytes[--at] = value & 0x7f;
    while (value >>= 7)
        bytes[--at] = 0x80 | (--value & 0x7f);
    buffer_append(out, bytes + at, sizeof(bytes) - at);
}
