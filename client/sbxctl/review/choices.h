/* What is under review: the changes of one revision, which of them are selected, and the rows on offer. */
#pragma once

#include "client/sbxctl/changes/list.h"
#include "client/sbxctl/changes/refs.h"
#include "client/sbxctl/cli.h"

struct choices {
    struct change_table list;
    struct change **by_path; /* the same changes, each directory directly before its content */
    char *revision;
    /* What git's state means. */
    char *git_summary;
    struct ref_lines git_lines;
    bool git_needs_attention; /* a ref or the index is sensitive, or in conflict */

    struct buffer filter; /* a part of the path; empty shows all */
    struct rows rows;
    size_t cursor; /* a row, if there is any */
};

struct tally {
    int64_t total;
    int64_t sensitive;
    int64_t conflicts;
    int64_t partial; /* only some of their hunks are selected */
};

/* Fetches all that is pending. Conflicts and sensitive changes start unselected. */
void choices_load(struct choices *choices, struct cli *cli);
void choices_free(struct choices *choices);

/* Rebuilds the rows after a change of `filter`, or to fold them again. */
void choices_arrange(struct choices *choices);
void choices_move(struct choices *choices, int64_t rows);
/* NULL when no row is on offer. */
const struct row *choices_current(const struct choices *choices);
/* Opens the folded directory under the cursor; false if that is none. */
bool choices_unfold(struct choices *choices);

/* 'x' if all of the row is selected, '-' if a part is, else ' '. */
char choices_mark(const struct choices *choices, struct row row);
void choices_toggle_current(struct choices *choices);
/* Toggles one of the `count` hunks of the change under the cursor. */
void choices_toggle_hunk(struct choices *choices, size_t hunk, size_t count);
/* All rows on offer. */
void choices_toggle_all(struct choices *choices);
/* Has the directories follow their content, after changes were selected one by one. */
void choices_reconcile(struct choices *choices);
struct tally choices_tally(const struct choices *choices, bool only_selected);

void change_select(struct change *change, bool selected);
bool change_has_hunk_selected(const struct change *change, size_t hunk);
void change_select_hunk(struct change *change, size_t hunk, size_t count, bool selected);

/* Sets the `include`, `exclude` and `hunks` that pick the selection. The `excluded` globs are kept among them. */
void choices_set_selection(const struct choices *choices, const struct strv *excluded, struct json_object *params);
