/* Cuts a byte stream into lines of bounded length. Read into frame_reserve(), count with frame_commit(), then call
 * frame_next() until it wants more. A line over the limit is reported once and skipped without being kept. */
#pragma once

#include <stdbool.h>

#include "protocol/base/buffer.h"

struct frame_reader {
    size_t limit; /* the only member to set: the longest line, without its newline */
    struct buffer pending;
    size_t start;   /* where the unread bytes begin */
    size_t scanned; /* no newline lies between `start` and here */
    bool skipping;
};

enum frame_status {
    FRAME_NEED_MORE,
    FRAME_LINE,
    FRAME_TOO_LONG,
};

char *frame_reserve(struct frame_reader *reader, size_t size);
void frame_commit(struct frame_reader *reader, size_t size);
/* The line stays valid until the next call on the reader. */
enum frame_status frame_next(struct frame_reader *reader, const char **ret_line, size_t *ret_size);
/* Both count the bytes that were read past the last line: all of them, and those dropped, at most `wanted`. */
size_t frame_peek_raw(const struct frame_reader *reader, const char **ret_data);
size_t frame_skip_raw(struct frame_reader *reader, size_t wanted);
void frame_reader_free(struct frame_reader *reader);
