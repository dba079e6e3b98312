/* Everything that people read goes through here, because names, diffs and messages are the command's text: whatever
 * is formatted into a line is escaped, and colour and newlines can come only from these functions. */
#pragma once

#include <stdio.h>

#include "protocol/json.h"

enum style {
    PLAIN,
    BOLD,
    DIM,
    RED,
    GREEN,
    YELLOW,
    CYAN,
};

struct styled_text {
    char *text; /* escaped */
    enum style style;
};

enum colour_choice {
    COLOUR_AUTO, /* on a terminal, unless NO_COLOR is set or TERM is dumb */
    COLOUR_ALWAYS,
    COLOUR_NEVER,
};

void print_choose_colour(enum colour_choice choice);
/* For stdout or stderr. */
bool print_is_terminal(FILE *out);
bool print_has_colour(FILE *out);
/* The escape sequence that begins a style, or with PLAIN ends it; empty without colour. */
const char *print_style_code(FILE *out, enum style style);

void print(FILE *out, enum style style, const char *format, ...) PRINTF_LIKE(3, 4);
/* The same, and a newline. */
void print_line(FILE *out, enum style style, const char *format, ...) PRINTF_LIKE(3, 4);
/* A plain line behind a styled tag, such as "warning:". */
void print_tagged(FILE *out, enum style style, const char *tag, const char *format, ...) PRINTF_LIKE(4, 5);
void print_newline(FILE *out);
/* Has the next text on stderr, if any comes, begin with a newline. */
void print_start_fresh_line(void);
/* Escaped, but for tabs and newlines. */
void print_text(FILE *out, enum style style, const char *data, size_t size);

/* One line on stdout. */
void print_json(struct json_object *value);
/* The same for people, on many lines. */
void print_json_indented(struct json_object *value);

/* On stderr. `data`, which may be NULL, is that of an error reply. */
void print_error(const struct error *err, struct json_object *data);
#define print_hint(...) print_tagged(stderr, CYAN, "hint:", __VA_ARGS__)
/* The `warnings` of a result. */
void print_warnings(FILE *out, struct json_object *result);
