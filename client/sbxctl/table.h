/* Aligned columns on stdout. */
#pragma once

#include "client/sbxctl/print.h"

#define TABLE_MAX_COLUMNS 8

struct table {
    bool fit_terminal; /* the only member to set: cut the last column at the window's edge */
    size_t columns;
    size_t widths[TABLE_MAX_COLUMNS];
    struct styled_text *items; /* the cells */
    size_t count;
    size_t capacity;
};

/* The headings end with NULL. */
void table_begin(struct table *table, const char *heading, ...) __attribute__((sentinel));
/* Cells fill the rows in order. */
void table_add(struct table *table, enum style style, const char *text);
/* Prints and frees. */
void table_finish(struct table *table);

/* How many bytes of escaped text fit in `columns`, and how many columns those take. */
size_t text_fit(const char *text, size_t columns, size_t *ret_width);
