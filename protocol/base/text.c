#include "protocol/base/text.h"

#include <stdint.h>

#include "protocol/base/alloc.h"

int names_find(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (string_equal(names[i], name))
            return i;
    return -1;
}

bool path_is_within(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    if (strncmp(path, directory, length) != 0)
        return false;
    return length == 0 || directory[length - 1] == '/' || path[length] == '\0' || path[length] == '/';
}

bool path_is_plain(const char *path)
{
    for (;;) {
        size_t size = strcspn(path, "/");
        if (size == 0 || (size <= 2 && path[0] == '.' && path[size - 1] == '.'))
            return false;
        if (!path[size])
            return true;
        path += size + 1;
    }
}

/* Returns how many bytes at `bytes` are a correct start of one character, whose whole length goes to `ret_length`. */
static size_t utf8_match(const unsigned char *bytes, size_t size, size_t *ret_length)
{
    unsigned char lead = bytes[0];
    *ret_length = lead < 0xc2 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;

    /* The second byte's range is what excludes overlong forms, surrogates and values past U+10FFFF. */
    unsigned char low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned char high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    size_t matched = 1;
    while (matched < MIN(size, *ret_length) && bytes[matched] >= low && bytes[matched] <= high) {
        matched++;
        low = 0x80;
        high = 0xbf;
    }
    return matched;
}

size_t utf8_char_length(const char *data, size_t size)
{
    size_t length = 0;
    return size > 0 && utf8_match((const unsigned char *)data, size, &length) == length ? length : 0;
}

static size_t utf8_valid_prefix(const char *data, size_t size)
{
    size_t at = 0;
    while (at < size) {
        uint64_t word = UINT64_MAX;
        if (size - at >= sizeof(word))
            memcpy(&word, data + at, sizeof(word));
        size_t length = word & 0x8080808080808080 ? utf8_char_length(data + at, size - at) : sizeof(word);
        if (length == 0)
            break;
        at += length;
    }
    return at;
}

bool utf8_is_valid(const char *data, size_t size)
{
    return utf8_valid_prefix(data, size) == size;
}

size_t utf8_incomplete_tail(const char *data, size_t size)
{
    for (size_t tail = 1; tail <= MIN(size, 3); tail++) {
        size_t length = 0;
        if (utf8_match((const unsigned char *)data + size - tail, tail, &length) == tail && length > tail)
            return tail;
    }
    return 0;
}

void utf8_append_lossy(struct buffer *out, const char *data, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        size_t valid = utf8_valid_prefix(data + at, size - at);
        buffer_append(out, data + at, valid);
        at += valid;
        if (at < size)
            buffer_append_string(out, "\xef\xbf\xbd");
    }
}

static const char base64_alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buffer *out, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    size_t length = (size + 2) / 3 * 4;
    char *next = buffer_reserve(out, length);
    for (size_t at = 0; at < size; at += 3) {
        size_t left = size - at;
        uint32_t group = (uint32_t)bytes[at] << 16;
        group |= left > 1 ? (uint32_t)bytes[at + 1] << 8 : 0;
        group |= left > 2 ? bytes[at + 2] : 0;
        for (size_t digit = 0; digit < 4; digit++)
            *next++ = (char)(digit <= left ? base64_alphabet[(group >> (18 - 6 * digit)) & 63] : '=');
    }
    buffer_commit(out, length);
}

/* One more than each digit's value, so that 0 marks the other bytes. */
static unsigned char base64_values[256];

__attribute__((constructor)) static void base64_fill_values(void)
{
    for (unsigned char value = 0; value < 64; value++)
        base64_values[(unsigned char)base64_alphabet[value]] = value + 1;
}

int base64_decode(struct buffer *out, const char *text, size_t size)
{
    if (size % 4 == 0)
        for (int padding = 0; padding < 2 && size > 0 && text[size - 1] == '='; padding++)
            size--;
    if (size % 4 == 1)
        return -EINVAL;

    char *bytes = buffer_reserve(out, size / 4 * 3 + 2);
    size_t written = 0;
    uint32_t bits = 0;
    unsigned held = 0;
    for (size_t at = 0; at < size; at++) {
        unsigned value = base64_values[(unsigned char)text[at]];
        if (value == 0) {
            buffer_commit(out, 0);
            return -EINVAL;
        }
        bits = (bits & 0xffff) << 6 | (value - 1);
        held += 6;
        if (held >= 8) {
            held -= 8;
            bytes[written++] = (char)(bits >> held);
        }
    }
    buffer_commit(out, written);
    return 0;
}

static uint32_t utf8_decode(const char *data, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)data;
    uint32_t point = length == 1 ? bytes[0] : bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++)
        point = point << 6 | (bytes[i] & 0x3f);
    return point;
}

/* C1 controls, line separators, and the marks that make text display in another order than it has. */
static bool is_wide_control(uint32_t point)
{
    return (point >= 0x80 && point <= 0x9f) || point == 0x61c || point == 0x200e || point == 0x200f ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

void text_escape(struct buffer *out, const char *data, size_t size, bool keep_layout)
{
    for (size_t at = 0; at < size;) {
        size_t length = utf8_char_length(data + at, size - at);
        uint32_t point = length > 0 ? utf8_decode(data + at, length) : (unsigned char)data[at];
        if (point == '\n' || point == '\t') {
            if (keep_layout)
                buffer_append_byte(out, (char)point);
            else
                buffer_append_string(out, point == '\n' ? "\\n" : "\\t");
        } else if (point == '\r') {
            buffer_append_string(out, "\\r");
        } else if (length == 0 || point < 0x20 || point == 0x7f) {
            buffer_printf(out, "\\x%02x", point);
        } else if (is_wide_control(point)) {
            buffer_printf(out, "\\u%04x", point);
        } else {
            buffer_append(out, data + at, length);
        }
        at += MAX(length, 1);
    }
}

char *text_escaped(const char *text)
{
    struct buffer escaped = {0};
    text_escape(&escaped, text, strlen(text), false);
    return buffer_take(&escaped);
}

void text_backslash(struct buffer *out, const char *data, size_t size, const char *special)
{
    for (size_t i = 0; i < size; i++) {
        if (strchr(special, data[i]))
            buffer_append_byte(out, '\\');
        buffer_append_byte(out, data[i]);
    }
}

char *text_shell_word(const char *word)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=/.,:@%";
    if (*word && !word[strspn(word, plain)])
        return xstrdup(word);
    cleanup_free char *escaped = text_escaped(word);
    if (string_equal(escaped, word) && !strchr(word, '\''))
        return xasprintf("'%s'", word);
    if (string_equal(escaped, word) && !strpbrk(word, "\"\\$`!"))
        return xasprintf("\"%s\"", word);

    /* In $'...' the escapes mean what they stand for, so a real backslash must be told apart from them. */
    cleanup_buffer struct buffer quoted = {0};
    text_backslash(&quoted, word, strlen(word), "\\'");
    cleanup_free char *inner = text_escaped(buffer_string(&quoted));
    return xasprintf("$'%s'", inner);
}
