#include "client/sbxctl/filter/filter.h"

#include <langinfo.h>
#include <locale.h>

#include "client/sbxctl/filter/allowed.h"
#include "protocol/base/text.h"

#define ENQ 0x05
#define BEL 0x07
#define CAN 0x18
#define SUB 0x1a
#define ESC 0x1b
#define DEL 0x7f
#define C1_FIRST 0x80
#define C1_LAST 0x9f
#define C1_ST 0x9c
#define C1_UTF8_LEAD 0xc2
/* A C1 control means the same as ESC and the byte that is this much lower. */
#define C1_OFFSET 0x40
#define STRING_INTRODUCERS "]PX^_k"
#define C1_INTRODUCERS "\x90\x98\x9b\x9d\x9e\x9f"

enum terminal_encoding terminal_encoding_find(void)
{
    static const char *const code_pages[] = {"GBK",    "GB18030", "BIG5",   "BIG5-HKSCS", "SHIFT_JIS",
                                             "KOI8-R", "KOI8-U",  "CP1251", NULL};
    locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    if (!locale)
        return ENCODING_UTF8;
    const char *name = nl_langinfo_l(CODESET, locale);
    /* The locale C says nothing about the terminal. */
    enum terminal_encoding encoding = ENCODING_UTF8;
    if (string_starts_with(name, "ISO-8859") || string_starts_with(name, "EUC"))
        encoding = ENCODING_ISO;
    else if (names_find(code_pages, name) >= 0)
        encoding = ENCODING_CODE_PAGE;
    freelocale(locale);
    return encoding;
}

static bool is_c1(unsigned char byte)
{
    return byte >= C1_FIRST && byte <= C1_LAST;
}

static bool is_printable_ascii(char byte)
{
    return byte >= ' ' && byte < DEL;
}

static void begin(struct output_filter *filter, enum filter_state state)
{
    filter->state = state;
    filter->is_spoiled = false;
    filter->body_size = 0;
    filter->body[0] = '\0';
}

static void collect(struct output_filter *filter, const char *data, size_t size)
{
    filter->is_spoiled |= filter->body_size + size > LIMIT_SEQUENCE_BYTES;
    if (filter->is_spoiled)
        return;
    memcpy(filter->body + filter->body_size, data, size);
    filter->body_size += size;
    filter->body[filter->body_size] = '\0';
}

static void end_string(struct output_filter *filter, const char *terminator, struct buffer *out)
{
    if (!filter->is_spoiled && string_is_allowed(filter->introducer, filter->body))
        buffer_printf(out, "\033%c%s%s", filter->introducer, filter->body, terminator);
    filter->state = FILTER_TEXT;
}

static void take_in_escape(struct output_filter *filter, char byte, struct buffer *out)
{
    bool is_first = filter->body_size == 0;
    if (is_first && byte == '[') {
        begin(filter, FILTER_CONTROL);
        return;
    }
    if (is_first && strchr(STRING_INTRODUCERS, byte)) {
        begin(filter, FILTER_STRING);
        filter->introducer = byte;
        return;
    }
    collect(filter, &byte, 1);
    if (byte < '0')
        return;
    if (!filter->is_spoiled && escape_is_allowed(filter->body))
        buffer_printf(out, "\033%s", filter->body);
    filter->state = FILTER_TEXT;
}

static void take_in_control(struct output_filter *filter, char byte, struct buffer *out)
{
    collect(filter, &byte, 1);
    if (byte < '@')
        return;
    if (!filter->is_spoiled && control_is_allowed(filter->body))
        buffer_printf(out, "\033[%s", filter->body);
    filter->state = FILTER_TEXT;
}

static void take_in_string(struct output_filter *filter, char byte)
{
    /* The Linux console resets its palette with OSC R, which has no terminator. */
    if (filter->introducer == ']' && filter->body_size == 0 && byte == 'R')
        filter->state = FILTER_TEXT;
    else
        collect(filter, &byte, 1);
}

static void take_printable(struct output_filter *filter, char byte, struct buffer *out)
{
    switch (filter->state) {
    case FILTER_TEXT:
        buffer_append_byte(out, byte);
        break;
    case FILTER_ESCAPE:
        take_in_escape(filter, byte, out);
        break;
    case FILTER_CONTROL:
        take_in_control(filter, byte, out);
        break;
    case FILTER_STRING:
        take_in_string(filter, byte);
        break;
    case FILTER_STRING_ESCAPE:
        if (byte == '\\') {
            end_string(filter, "\033\\", out);
            break;
        }
        begin(filter, FILTER_ESCAPE);
        take_in_escape(filter, byte, out);
        break;
    }
}

/* Inside ESC and CSI sequences a terminal carries controls out at once, so they go ahead of the sequence. A string ends
 * with its line, or a stray introducer would hide all the output after it. */
static void take_c0(struct output_filter *filter, char byte, struct buffer *out)
{
    if (filter->state == FILTER_STRING_ESCAPE)
        begin(filter, FILTER_ESCAPE);
    bool in_string = filter->state == FILTER_STRING;
    if (byte == ESC && in_string) {
        filter->state = FILTER_STRING_ESCAPE;
    } else if (byte == ESC) {
        begin(filter, FILTER_ESCAPE);
    } else if (byte == CAN || byte == SUB) {
        /* CAN is not passed on: it also begins a ZMODEM transfer. */
        filter->state = FILTER_TEXT;
    } else if (in_string && byte == BEL && filter->introducer == ']') {
        end_string(filter, "\a", out);
    } else if (in_string && byte == '\n') {
        filter->state = FILTER_TEXT;
        buffer_append_string(out, "\r\n");
    } else if (!in_string && byte != ENQ) {
        buffer_append_byte(out, byte);
    }
}

static void take_c1(struct output_filter *filter, unsigned char byte, struct buffer *out)
{
    if (byte == C1_ST && filter->state == FILTER_STRING) {
        end_string(filter, "\033\\", out);
    } else if (strchr(C1_INTRODUCERS, byte)) {
        begin(filter, FILTER_ESCAPE);
        take_in_escape(filter, (char)(byte - C1_OFFSET), out);
    } else if (filter->state != FILTER_STRING) {
        filter->state = FILTER_TEXT;
    }
}

/* To a terminal that reads strings byte by byte, such a character would end one and begin another sequence. */
static bool hides_introducer(const char *character, size_t size)
{
    const char *end = memchr(character, C1_ST, size);
    for (const char *byte = end; byte && byte < character + size; byte++)
        if (strchr(C1_INTRODUCERS, *byte))
            return true;
    return false;
}

static void take_non_ascii(struct output_filter *filter, const char *character, size_t size, struct buffer *out)
{
    if (filter->state != FILTER_STRING) {
        filter->state = FILTER_TEXT;
        buffer_append(out, character, size);
    } else if (!hides_introducer(character, size)) {
        collect(filter, character, size);
    }
}

/* A byte that is no part of a character in UTF-8. */
static void take_single(struct output_filter *filter, char byte, struct buffer *out)
{
    unsigned char value = (unsigned char)byte;
    if (is_printable_ascii(byte))
        take_printable(filter, byte, out);
    else if (value <= DEL)
        take_c0(filter, byte, out);
    else if (is_c1(value) && filter->encoding != ENCODING_CODE_PAGE)
        take_c1(filter, value, out);
    else
        take_non_ascii(filter, &byte, 1, out);
}

static void take_utf8(struct output_filter *filter, char byte, struct buffer *out)
{
    char *character = filter->character;
    character[filter->character_size++] = byte;
    size_t size = filter->character_size;
    if (utf8_incomplete_tail(character, size) == size)
        return;
    filter->character_size = 0;
    if (size == 1) {
        take_single(filter, byte, out);
    } else if (utf8_char_length(character, size) != size) {
        /* It was cut short, and this byte may begin the next one. */
        for (size_t i = 0; i < size - 1; i++)
            if (!is_c1((unsigned char)character[i]))
                take_non_ascii(filter, &character[i], 1, out);
        take_utf8(filter, byte, out);
    } else if ((unsigned char)character[0] == C1_UTF8_LEAD && is_c1((unsigned char)byte)) {
        take_c1(filter, (unsigned char)byte, out);
    } else {
        take_non_ascii(filter, character, size, out);
    }
}

static size_t plain_length(const char *data, size_t size)
{
    size_t length = 0;
    while (length < size && (is_printable_ascii(data[length]) || data[length] == '\n'))
        length++;
    return length;
}

void output_filter_pass(struct output_filter *filter, const char *data, size_t size, struct buffer *out)
{
    for (size_t at = 0; at < size;) {
        bool is_idle = filter->state == FILTER_TEXT && filter->character_size == 0;
        size_t plain = is_idle ? plain_length(data + at, size - at) : 0;
        if (plain > 0)
            buffer_append(out, data + at, plain);
        else if (filter->encoding == ENCODING_UTF8)
            take_utf8(filter, data[at], out);
        else
            take_single(filter, data[at], out);
        at += plain > 0 ? plain : 1;
    }
}
