#include "client/sbxctl/mcp/excerpt.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "protocol/base/text.h"

#define REPLACEMENT_BYTES 3
#define ESCAPE_BYTES 6

/* The length of the character at `data`, and what it costs in a JSON string. */
static size_t next_character(const char *data, size_t size, size_t *ret_cost)
{
    size_t length = utf8_char_length(data, size);
    unsigned char byte = (unsigned char)data[0];
    if (byte == '\n' || byte == '\t' || byte == '\r' || byte == '"' || byte == '\\')
        *ret_cost = 2;
    else if (byte < ' ')
        *ret_cost = ESCAPE_BYTES;
    else
        *ret_cost = length > 0 ? length : REPLACEMENT_BYTES;
    return MAX(length, 1);
}

/* How many bytes from the start fit in `limit`, and what they cost. */
static size_t head_within(const char *data, size_t size, size_t limit, size_t *ret_cost)
{
    size_t taken = 0;
    size_t total = 0;
    while (taken < size) {
        size_t cost;
        size_t length = next_character(data + taken, size - taken, &cost);
        if (total + cost > limit)
            break;
        taken += length;
        total += cost;
    }
    *ret_cost = total;
    return taken;
}

/* Where the longest tail that fits in `limit` begins. */
static size_t tail_within(const char *data, size_t size, size_t limit)
{
    size_t total;
    head_within(data, size, SIZE_MAX, &total);
    size_t start = 0;
    while (total > limit) {
        size_t cost;
        start += next_character(data + start, size - start, &cost);
        total -= cost;
    }
    return start;
}

void excerpt_note(struct buffer *out, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    if (out->size > 0 && out->data[out->size - 1] != '\n')
        buffer_append_byte(out, '\n');
    buffer_printf(out, "[%s]\n", text);
}

void excerpt_ends(struct buffer *out, const char *data, size_t size, size_t gap, size_t omitted, size_t limit)
{
    size_t cost;
    if (omitted == 0 && head_within(data, size, limit, &cost) == size) {
        buffer_append(out, data, size);
        return;
    }
    gap = MIN(gap, size);
    size_t head = head_within(data, omitted > 0 ? gap : size, limit / 2, &cost);
    size_t from = omitted > 0 ? gap : head;
    size_t tail = from + tail_within(data + from, size - from, limit / 2);
    buffer_append(out, data, head);
    excerpt_note(out, "... %zu bytes omitted ...", omitted + tail - head);
    buffer_append(out, data + tail, size - tail);
}

/* Adds a line, or a part of one. A line that does not fit is left for the next window, unless it is the first. */
static void window_add(struct window *window, const char *data, size_t size)
{
    if (!window->in_line)
        window->line_start = window->out->size;
    size_t cost;
    size_t fitting = head_within(data, size, EXCERPT_BYTES - window->used, &cost);
    buffer_append(window->out, data, fitting);
    window->used += cost;
    window->full = fitting < size;
    window->cut = window->full && window->passed + 1 == window->first;
    if (window->full && !window->cut)
        buffer_truncate(window->out, window->line_start);
}

void window_feed(struct window *window, const char *data, size_t size)
{
    while (size > 0 && !window->full) {
        const char *newline = memchr(data, '\n', size);
        size_t length = newline ? (size_t)(newline - data) + 1 : size;
        int64_t position = window->passed + 1 - window->first;
        if (position >= window->count)
            window->full = true;
        else if (position >= 0)
            window_add(window, data, length);
        if (window->full)
            return;
        window->in_line = !newline;
        window->passed += newline != NULL;
        data += length;
        size -= length;
    }
}

void window_finish(struct window *window)
{
    int64_t lines = window->passed + window->in_line;
    if (window->cut)
        excerpt_note(window->out, "line %" PRId64 " is too long to show whole; the next is at offset %" PRId64,
                     window->first, window->first + 1);
    else if (window->full)
        excerpt_note(window->out, "lines %" PRId64 " to %" PRId64 "; there is more at offset %" PRId64, window->first,
                     window->passed, window->passed + 1);
    else if (lines < window->first && window->first > 1)
        excerpt_note(window->out, "nothing at offset %" PRId64 ": the last line is %" PRId64, window->first, lines);
}
