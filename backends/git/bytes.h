/* The numbers of git's binary formats. A reader remembers that it ran out, and from then on gives zeros. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/base/buffer.h"

struct byte_reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

#define BYTE_READER(data, size) ((struct byte_reader){(const uint8_t *)(data), (size)})

/* Where the next `size` bytes are, or NULL. */
const uint8_t *bytes_take(struct byte_reader *reader, uint64_t size);
/* Big-endian, of up to eight bytes. */
uint64_t bytes_take_number(struct byte_reader *reader, size_t size);
/* As in an index of version 4, a reftable and a delta's offset: seven bits to a byte, the highest first. */
uint64_t bytes_take_varint(struct byte_reader *reader);
/* Up to a NUL, which is passed too; or NULL. */
const char *bytes_take_string(struct byte_reader *reader);

void bytes_put_number(struct buffer *out, uint64_t value, size_t size);
void bytes_put_varint(struct buffer *out, uint64_t value);
