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

    /* What the lines were made for. */
    struct row row;
    size_t width;
};

/* Does nothing if the preview is current. Returns false if the workspace has changed since `choices` were loaded. */
bool preview_update(struct preview *preview, struct cli *cli, const struct choices *choices, size_t width);
void preview_scroll(struct preview *preview, int64_t lines, size_t height);
void preview_free(struct preview *preview);
