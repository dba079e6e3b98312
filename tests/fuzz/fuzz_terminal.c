/* The filter in front of the user's terminal. The first byte of the input chooses the encoding. */
#include "client/sbxctl/filter/filter.h"
#include "tests/fuzz/fuzz.h"

/* Returns whether the filter ended between two sequences. */
static bool pass_in_pieces(enum terminal_encoding encoding, const char *data, size_t size, size_t piece,
                           struct buffer *out)
{
    struct output_filter filter = {.encoding = encoding};
    for (size_t at = 0; at < size; at += piece)
        output_filter_pass(&filter, data + at, MIN(piece, size - at), out);
    return filter.state == FILTER_TEXT;
}

static bool has_c1(enum terminal_encoding encoding, const struct buffer *text)
{
    for (size_t at = 0; at < text->size;) {
        size_t length = encoding == ENCODING_UTF8 ? utf8_char_length(text->data + at, text->size - at) : 1;
        bool is_wide = length == 2 && (unsigned char)text->data[at] == 0xc2;
        unsigned char byte = (unsigned char)text->data[at + is_wide];
        if (byte >= 0x80 && byte <= 0x9f)
            return true;
        at += MAX(length, 1);
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const forbidden[] = {"\005",     "\033]52", "\033]50", "\033]1337", "\033[20t",
                                            "\033[21t", "\033P",   "\033_",   "\033^",     "\033X"};
    if (size == 0)
        return 0;
    enum terminal_encoding encoding = data[0] % (ENCODING_CODE_PAGE + 1);
    cleanup_buffer struct buffer whole = {0};
    cleanup_buffer struct buffer split = {0};
    cleanup_buffer struct buffer again = {0};
    pass_in_pieces(encoding, (const char *)data + 1, size - 1, size, &whole);
    pass_in_pieces(encoding, (const char *)data + 1, size - 1, 1, &split);
    PROPERTY(buffers_equal(&whole, &split));
    for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++)
        PROPERTY(!memmem(buffer_string(&whole), whole.size, forbidden[i], strlen(forbidden[i])));
    PROPERTY(encoding == ENCODING_CODE_PAGE || !has_c1(encoding, &whole));

    /* What has passed holds nothing more to remove. The last byte ends a character that would be held back. */
    buffer_append_byte(&whole, '.');
    PROPERTY(pass_in_pieces(encoding, whole.data, whole.size, whole.size, &again));
    PROPERTY(buffers_equal(&whole, &again));
    return 0;
}
