/* Text cut to the size that suits a model. Sizes count the text as JSON will carry it, where a control character
 * takes six bytes: a host drops the connection over a message that is too long, whatever it decodes to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/base/buffer.h"
#include "protocol/limits.h"

#define RESULT_BYTES (48 * KIB_BYTES)  /* a tool's whole text */
#define EXCERPT_BYTES (44 * KIB_BYTES) /* its main part, which leaves room for notes */

/* Appends `data`, or its head and tail around a note if it is over `limit`. `omitted` bytes are missing already, at
 * the offset `gap`. */
void excerpt_ends(struct buffer *out, const char *data, size_t size, size_t gap, size_t omitted, size_t limit);

/* Picks lines from a text that comes in pieces. Set the first three members. */
struct window {
    struct buffer *out;
    int64_t first; /* counted from 1 */
    int64_t count;

    int64_t passed; /* whole lines so far, shown or skipped */
    bool in_line;
    size_t line_start; /* in `out` */
    size_t used;
    bool full; /* there is more after the window */
    bool cut;  /* its only line did not fit */
};

void window_feed(struct window *window, const char *data, size_t size);
/* Appends a note that tells how to go on, or that the text ended before the window. */
void window_finish(struct window *window);

/* Appends "[TEXT]" on a line of its own. */
void excerpt_note(struct buffer *out, const char *format, ...) PRINTF_LIKE(2, 3);
