/* What is under review: the changes of one revision, which of them are selected, and the rows on offer. */
#pragma once

#include "client/sbxctl/changes/list.h"

struct choices {
    struct change_table list;
    struct change **by_path; /* the same changes, each directory directly before its content */
    char *revision;
    struct buffer filter; /* a part of the path; empty shows all */
    struct rows rows;
    size_t cursor; /* a row, if there is any */
};

struct tally {
    int64_t total;
    int64_t sensitive;
    int64_t conflicts;
};

/* From a result of workspace.changes. Conflicts and sensitive changes start unselected. */
void choices_load(struct choices *choices, struct json_object *result);
void choices_free(struct choices *choices);

/* Rebuilds the rows after a change of `filter`, or to fold them again. */
void choices_arrange(struct choices *choices);
void choices_move(struct choices *choices, int64_t rows);
/* NULL when no row is on offer. */
const struct row *choices_current(const struct choices *choices);
/* Opens the folded directory under the cursor; false if that is none. */
bool choices_unfold(struct choices *choices);

size_t choices_selected_in(const struct choices *choices, struct row row);
void choices_toggle_current(struct choices *choices);
/* All rows on offer. */
void choices_toggle_all(struct choices *choices);
struct tally choices_tally(const struct choices *choices, bool only_selected);

/* Sets the `include` and `exclude` that pick the selection. */
void choices_set_globs(const struct choices *choices, struct json_object *params);
