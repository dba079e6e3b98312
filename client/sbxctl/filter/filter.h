/* Takes out of a command's output what would write or read the clipboard, or make the terminal type text.
 *
 * It parses as a terminal does, holds each control sequence back until it is complete, and then writes it anew, in its
 * 7-bit form, if allowed.h has it. No other byte that could begin a sequence ever passes. So whatever one call gives
 * leaves the terminal between two sequences, and nothing can be assembled from what remains: not across reads, not from
 * two streams with a filter each, and not around a sequence that was removed. */
#pragma once

#include "protocol/base/buffer.h"

/* A longer sequence is dropped. A hyperlink needs the most. */
#define LIMIT_SEQUENCE_BYTES 8192

/* What the terminal makes of the bytes 0x80 to 0x9f. */
enum terminal_encoding {
    ENCODING_UTF8,      /* parts of characters; controls when they stand alone, or as U+0080 to U+009F */
    ENCODING_ISO,       /* controls, as in ISO 8859 and EUC */
    ENCODING_CODE_PAGE, /* text, as in GBK, Shift JIS and KOI8 */
};

enum filter_state {
    FILTER_TEXT,
    FILTER_ESCAPE,        /* after ESC */
    FILTER_CONTROL,       /* after CSI */
    FILTER_STRING,        /* after OSC, DCS, SOS, PM, APC, or screen's ESC k */
    FILTER_STRING_ESCAPE, /* after an ESC in one of those */
};

/* One for each stream. All but `encoding` begins as zero. */
struct output_filter {
    enum terminal_encoding encoding;
    enum filter_state state;
    char introducer; /* of the string */
    bool is_spoiled; /* the sequence is too long or malformed */
    size_t character_size;
    char character[4]; /* the beginning of one in UTF-8 */
    size_t body_size;
    char body[LIMIT_SEQUENCE_BYTES + 1];
};

/* By the locale. */
enum terminal_encoding terminal_encoding_find(void);
/* Appends what may go to the terminal. What is still held back when the stream ends is simply never written. */
void output_filter_pass(struct output_filter *filter, const char *data, size_t size, struct buffer *out);
