/* Rows of changes as text. */
#pragma once

#include "client/sbxctl/changes/list.h"
#include "client/sbxctl/print.h"

#define FOLD_LIMIT 40 /* rows for one directory, in status and review */

/* The pieces of one row, not yet escaped. */
struct row_text {
    char letter; /* A, M, D or R */
    enum style style;
    char *name;
    char *note; /* the counts of a folded directory, or what needs attention; may be empty */
    enum style note_style;
};

void row_describe(const struct change_table *list, struct row row, struct row_text *ret);
void row_text_free(struct row_text *text);
void row_print(FILE *out, const struct change_table *list, struct row row);

/* Prints the rows, but no more than `max_rows` ordinary ones. Returns how many changes those printed stand for. */
int64_t change_table_print(FILE *out, const struct change_table *list, size_t fold_limit, size_t max_rows);
/* What one run changed, in a few rows. */
void run_changes_print(FILE *out, struct json_object *run);
/* A line for each of the result's `folded` groups. */
void folded_print(FILE *out, struct json_object *result);
