/* A git-style patch, line by line, for people. */
#pragma once

#include "client/sbxctl/print.h"

/* Zero-initialised at the start of a patch. */
struct patch_reader {
    bool in_hunk;
    bool in_binary;
};

enum line_kind {
    LINE_FILE, /* the first of a file's part */
    LINE_HEADER,
    LINE_BINARY,
    LINE_HUNK,
    LINE_CONTEXT,
    LINE_ADDED,
    LINE_REMOVED,
};

struct patch_line {
    const char *text;
    size_t size;   /* without the newline */
    size_t margin; /* the length of the "# " before each line about a file in a git directory */
    enum line_kind kind;
    enum style style;
};

/* What follows `prefix` in the line, or NULL if it does not begin with that. */
const char *patch_line_after(const struct patch_line *line, const char *prefix);
/* Takes the next line from *data, which ends at `end`; false when none is left. The data of binary files is skipped. */
bool patch_next_line(struct patch_reader *reader, const char **data, const char *end, struct patch_line *ret);
/* Coloured where `out` has colour, and escaped. */
void patch_print(struct patch_reader *reader, FILE *out, const char *data, size_t size);
/* How many hunks the patch has, if it is an edit of one text file outside git's directories; else 0. */
size_t patch_count_hunks(const struct buffer *patch);
