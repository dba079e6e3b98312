/* Bytes that may or may not be text: UTF-8, base64, and escaping for terminals and logs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "protocol/base/buffer.h"

static inline bool string_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool string_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* `names` ends with NULL. The index of `name`, which may be NULL, or -1. */
int names_find(const char *const *names, const char *name);

/* Whether `path` is `directory` or lies beneath it. Both are normalised. */
bool path_is_within(const char *path, const char *directory);
/* Whether `path` is relative, with no empty, "." or ".." component. */
bool path_is_plain(const char *path);

/* The length of the well-formed character at the start of `data`, or 0. */
size_t utf8_char_length(const char *data, size_t size);
bool utf8_is_valid(const char *data, size_t size);
/* How many bytes at the end of `data` begin a character that more input could complete: 0 to 3. */
size_t utf8_incomplete_tail(const char *data, size_t size);
/* Appends `data` with U+FFFD in place of each byte that is not part of a character. */
void utf8_append_lossy(struct buffer *out, const char *data, size_t size);

void base64_encode(struct buffer *out, const void *data, size_t size);
/* Standard alphabet, padding optional. Returns -EINVAL for anything else. */
int base64_decode(struct buffer *out, const char *text, size_t size);

/* Appends `data` with control characters, direction overrides and stray bytes spelled out (\n, \x1b, \u202e).
 * With `keep_layout`, tabs and newlines pass. */
void text_escape(struct buffer *out, const char *data, size_t size, bool keep_layout);
/* The same for one line, as a new string. */
char *text_escaped(const char *text);
/* Appends `data` with a backslash before each of the `special` characters. */
void text_backslash(struct buffer *out, const char *data, size_t size, const char *special);
/* `word` as a shell reads it back, and safe for a terminal, as a new string. */
char *text_shell_word(const char *word);
