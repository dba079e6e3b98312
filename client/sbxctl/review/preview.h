/* The diff of the row under the cursor, as lines that fit the window. */
#pragma once

#include "client/sbxctl/print.h"
#include "client/sbxctl/review/choices.h"
#include "client/sbxctl/target.h"

struct preview {
    struct styled_text *items; /* the lines */
    size_t count;
    size_t capacity;
    size_t top; /* the first line shown */

    /* Where each hunk begins among the lines, if they can be chosen one by one. */
    struct {
        size_t *items;
        size_t count;
        size_t capacity;
    } hunks;
    size_t hunk; /* the one that a toggle acts on */

    /* What the lines were made for. */
    struct row row;
    size_t width;
};

/* Does nothing if the preview is current. Returns false if the workspace has changed since `choices` were loaded. */
bool preview_update(struct preview *preview, struct cli *cli, const struct choices *choices, size_t width);
void preview_scroll(struct preview *preview, int64_t lines, size_t height);
/* Goes to a later or an earlier hunk, and scrolls to it. */
void preview_move_hunk(struct preview *preview, int64_t steps);
/* Brings the marks before the hunks up to date. */
void preview_mark_hunks(struct preview *preview, const struct choices *choices);
void preview_free(struct preview *preview);
