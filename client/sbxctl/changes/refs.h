/* The `refs` and `checked_out` of a result of workspace.changes, in a git user's words. */
#pragma once

#include "client/sbxctl/print.h"

#define SHORT_ID_DIGITS 7
#define REF_LINE_MARGIN 2 /* each line begins with "! " or two spaces, as a row of changes does */

struct ref_lines {
    struct styled_text *items;
    size_t count;
    size_t capacity;
};

/* Appends a line for each ref, the sensitive ones first, and beneath it its commits. Without `all`, long lists of
 * commits and of ordinary refs are cut. */
void refs_describe(struct json_object *result, bool all, struct ref_lines *out);
void ref_lines_free(struct ref_lines *lines);
/* The same lines on stdout. */
void refs_print(struct json_object *result, bool all);
/* "main advanced, v1 created", as a new string, not yet escaped. */
char *refs_sum_up(struct json_object *result);
bool refs_are_sensitive(struct json_object *result);
