/* Applying some hunks of a file: the host gets the base with those hunks made, and that text becomes the base of what
 * stays pending. Runs as the caller. */
#pragma once

#include "backends/stage/ops/review.h"

/* Hunks count from 0, as they come in the file's part of the patch. */
struct chosen_hunks {
    char *path;
    int64_t *numbers;
    size_t count;
};

/* Zero-initialised is empty. */
struct hunk_choice {
    struct chosen_hunks *items;
    size_t count;
    size_t capacity;
};

void hunk_choice_free(struct hunk_choice *choice);

/* Each file must be among the review's changes. It leaves those, unless all its hunks are chosen. */
int parts_make(struct review *review, const struct hunk_choice *choice, struct parts *out, struct error *err);
/* After the apply. */
int parts_rebase_rest(struct stage *stage, const struct parts *parts, struct error *err);
void parts_free(struct parts *parts);
