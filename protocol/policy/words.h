/* Reads shell text one word at a time, by POSIX quoting. Pure: nothing is expanded. */
#pragma once

#include <stdbool.h>

#include "protocol/base/buffer.h"

#define WORD_BLANKS " \t\n"

struct word {
    struct buffer text; /* with quotes removed */
    bool expands;       /* a shell might make something else of it */
    bool runs_code;     /* it has a command substitution, or quoting that only some shells know */
};

/* Skips `blanks` and escaped newlines. */
const char *word_skip(const char *at, const char *blanks);
/* Reads up to the first unquoted byte of `stops`, and returns where that is; NULL when a quote is left open. */
const char *word_read(const char *at, const char *stops, struct word *out);
void word_free(struct word *word);

#define cleanup_word CLEANUP(word_free)
