/* What the libFuzzer targets share. Beyond not crashing, each target states properties that hold for every input. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/strv.h"
#include "protocol/base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define PROPERTY(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: does not hold: %s\n", __FILE__, __LINE__, #condition); \
            abort(); \
        } \
    } while (0)

static inline bool buffers_equal(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(buffer_string(a), buffer_string(b), a->size) == 0;
}
