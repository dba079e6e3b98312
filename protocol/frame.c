#include "protocol/frame.h"

#include <string.h>

char *frame_reserve(struct frame_reader *reader, size_t size)
{
    buffer_consume(&reader->pending, reader->start);
    reader->scanned -= reader->start;
    reader->start = 0;
    return buffer_reserve(&reader->pending, size);
}

void frame_commit(struct frame_reader *reader, size_t size)
{
    buffer_commit(&reader->pending, size);
}

enum frame_status frame_next(struct frame_reader *reader, const char **ret_line, size_t *ret_size)
{
    struct buffer *pending = &reader->pending;
    while (reader->scanned < pending->size) {
        const char *line = pending->data + reader->start;
        const char *newline = memchr(pending->data + reader->scanned, '\n', pending->size - reader->scanned);
        size_t size = (size_t)((newline ? newline : pending->data + pending->size) - line);
        reader->scanned = reader->start + size + (newline ? 1 : 0);

        bool was_skipping = reader->skipping;
        if (!was_skipping && !newline && size <= reader->limit)
            break;
        reader->start = reader->scanned;
        reader->skipping = !newline;
        if (was_skipping)
            continue;
        if (size > reader->limit)
            return FRAME_TOO_LONG;
        *ret_line = line;
        *ret_size = size;
        return FRAME_LINE;
    }

    /* An idle reader holds no memory. */
    if (reader->start == pending->size) {
        buffer_free(pending);
        reader->start = reader->scanned = 0;
    }
    return FRAME_NEED_MORE;
}

size_t frame_peek_raw(const struct frame_reader *reader, const char **ret_data)
{
    *ret_data = buffer_string(&reader->pending) + reader->start;
    return reader->pending.size - reader->start;
}

size_t frame_skip_raw(struct frame_reader *reader, size_t wanted)
{
    size_t size = MIN(wanted, reader->pending.size - reader->start);
    reader->start += size;
    reader->scanned = MAX(reader->scanned, reader->start);
    return size;
}

void frame_reader_free(struct frame_reader *reader)
{
    buffer_free(&reader->pending);
    *reader = (struct frame_reader){.limit = reader->limit};
}
