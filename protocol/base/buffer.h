/* A growing array of bytes. Zero-initialised is empty; once it holds anything, a NUL follows the content. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "protocol/base/cleanup.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

/* Makes room for `extra` more bytes and returns where they go; buffer_commit() then counts those written. */
char *buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_commit(struct buffer *buffer, size_t written);

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_string(struct buffer *buffer, const char *text);
void buffer_append_byte(struct buffer *buffer, char byte);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

/* Keeps the first `size` bytes. */
void buffer_truncate(struct buffer *buffer, size_t size);
/* Drops the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);

bool buffer_equal(const struct buffer *a, const struct buffer *b);

/* The content as a C string, never NULL. */
const char *buffer_string(const struct buffer *buffer);
/* Hands the content, never NULL, to the caller and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#define cleanup_buffer CLEANUP(buffer_free)
