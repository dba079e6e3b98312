/* A git-style patch, line by line, for people. */
#pragma once

#include "client/sbxctl/print.h"

/* Zero-initialised at the start of a patch. */
struct patch_reader {
    bool in_hunk;
    bool in_binary;
};

struct patch_line {
    const char *text;
    size_t size; /* without the newline */
    enum style style;
};

/* Takes the next line from *data, which ends at `end`; false when none is left. The data of binary files is skipped. */
bool patch_next_line(struct patch_reader *reader, const char **data, const char *end, struct patch_line *ret);
/* Coloured where `out` has colour, and escaped. */
void patch_print(struct patch_reader *reader, FILE *out, const char *data, size_t size);
