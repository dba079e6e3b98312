#include "client/sbxctl/review/choices.h"

#include "client/sbxctl/changes/show.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

static int compare_paths(const void *a, const void *b)
{
    return change_compare_paths(*(struct change *const *)a, *(struct change *const *)b);
}

/* The changes, in path order, within one name. */
struct span {
    size_t end;
    size_t selected;
};

static struct span span_within(const struct choices *choices, size_t first, size_t length)
{
    const char *name = choices->by_path[first]->path;
    struct span span = {first, 0};
    for (; span.end < choices->list.count; span.end++) {
        const struct change *change = choices->by_path[span.end];
        if (strncmp(change->path, name, length) != 0 || (change->path[length] != '/' && change->path[length] != '\0'))
            break;
        span.selected += change->selected;
    }
    return span;
}

/* The marks must show what an apply will do: a new directory comes with any of its content, and one that goes, moves
 * or changes does so only with all of it. */
static void reconcile_directories(struct choices *choices)
{
    for (size_t i = choices->list.count; i-- > 0;) {
        struct change *change = choices->by_path[i];
        struct span span = span_within(choices, i, strlen(change->path));
        size_t content = span.end - i - 1;
        size_t selected = span.selected - change->selected;
        if (content == 0)
            continue;
        if (change->op == OP_ADDED && change->is_directory)
            change->selected = selected > 0;
        else
            change->selected &= selected == content;
    }
}

void choices_load(struct choices *choices, struct json_object *result)
{
    choices_free(choices);
    choices->revision = xstrdup_or_null(json_get_string(result, "revision"));
    change_table_add(&choices->list, json_get(result, "changes"));
    change_table_sort(&choices->list);
    choices->by_path = xcalloc(choices->list.count + 1, sizeof(struct change *));
    for (size_t i = 0; i < choices->list.count; i++) {
        choices->by_path[i] = &choices->list.items[i];
        choices->by_path[i]->selected = !change_needs_attention(choices->by_path[i]);
    }
    qsort(choices->by_path, choices->list.count, sizeof(struct change *), compare_paths);
    reconcile_directories(choices);
    choices_arrange(choices);
}

void choices_free(struct choices *choices)
{
    change_table_free(&choices->list);
    free(choices->by_path);
    free(choices->revision);
    buffer_free(&choices->filter);
    rows_free(&choices->rows);
    *choices = (struct choices){0};
}

void choices_arrange(struct choices *choices)
{
    choices->rows.count = 0;
    choices->cursor = 0;
    if (choices->filter.size == 0) {
        rows_fold(&choices->rows, &choices->list, FOLD_LIMIT);
        return;
    }
    for (size_t i = 0; i < choices->list.count; i++)
        if (strcasestr(choices->list.items[i].path, choices->filter.data))
            ARRAY_APPEND(&choices->rows, (struct row){i, 1, 0});
}

void choices_move(struct choices *choices, int64_t rows)
{
    int64_t wanted = MIN((int64_t)choices->cursor + rows, (int64_t)choices->rows.count - 1);
    choices->cursor = (size_t)MAX(wanted, 0);
}

const struct row *choices_current(const struct choices *choices)
{
    return choices->rows.count > 0 ? &choices->rows.items[choices->cursor] : NULL;
}

bool choices_unfold(struct choices *choices)
{
    const struct row *current = choices_current(choices);
    if (!current || current->fold_length == 0)
        return false;
    struct rows opened = {0};
    for (size_t i = 0; i < choices->rows.count; i++) {
        if (i == choices->cursor)
            rows_unfold(&opened, &choices->list, *current, FOLD_LIMIT);
        else
            ARRAY_APPEND(&opened, choices->rows.items[i]);
    }
    rows_free(&choices->rows);
    choices->rows = opened;
    return true;
}

size_t choices_selected_in(const struct choices *choices, struct row row)
{
    size_t selected = 0;
    for (size_t i = row.first; i < row.first + row.count; i++)
        selected += choices->list.items[i].selected;
    return selected;
}

static void select_row(struct choices *choices, struct row row, bool selected)
{
    for (size_t i = row.first; i < row.first + row.count; i++)
        choices->list.items[i].selected = selected;
}

void choices_toggle_current(struct choices *choices)
{
    const struct row *row = choices_current(choices);
    if (!row)
        return;
    bool selected = choices_selected_in(choices, *row) == 0;
    select_row(choices, *row, selected);

    /* A directory takes its content along, but never selects what needs a look of its own. */
    const struct change *directory = &choices->list.items[row->first];
    for (size_t i = 0; directory->is_directory && i < choices->list.count; i++) {
        struct change *change = &choices->list.items[i];
        if (path_is_within(change->path, directory->path) && !(selected && change_needs_attention(change)))
            change->selected = selected;
    }
    reconcile_directories(choices);
}

static void select_all_rows(struct choices *choices, bool selected)
{
    for (size_t i = 0; i < choices->rows.count; i++)
        select_row(choices, choices->rows.items[i], selected);
    reconcile_directories(choices);
}

void choices_toggle_all(struct choices *choices)
{
    int64_t before = choices_tally(choices, true).total;
    select_all_rows(choices, true);
    if (choices_tally(choices, true).total == before)
        select_all_rows(choices, false);
}

struct tally choices_tally(const struct choices *choices, bool only_selected)
{
    struct tally tally = {0};
    for (size_t i = 0; i < choices->list.count; i++) {
        const struct change *change = &choices->list.items[i];
        if (only_selected && !change->selected)
            continue;
        tally.total++;
        tally.sensitive += change->sensitive;
        tally.conflicts += change->conflict != NULL;
    }
    return tally;
}

/* A glob also matches all beneath it, so one is given only for a name under which everything is selected. That keeps
 * the list short, too. The changes from `first` to `end` share the first `offset` bytes of their paths. */
static void collect_globs(const struct choices *choices, size_t first, size_t end, size_t offset, struct strv *globs)
{
    while (first < end) {
        const char *path = choices->by_path[first]->path;
        size_t length = offset + strcspn(path + offset, "/");
        struct span span = span_within(choices, first, length);
        if (span.selected == span.end - first) {
            cleanup_free char *name = xmemdup(path, length);
            strv_take(globs, glob_for_path(name));
        } else if (span.selected > 0) {
            while (first < span.end && !choices->by_path[first]->path[length])
                first++;
            collect_globs(choices, first, span.end, length + 1, globs);
        }
        first = span.end;
    }
}

void choices_set_globs(const struct choices *choices, struct json_object *params)
{
    const struct change_table *list = &choices->list;
    cleanup_strv struct strv include = {0};
    collect_globs(choices, 0, list->count, 0, &include);
    /* No globs at all would mean everything. */
    if (include.count == 0)
        strv_add(&include, "!*");
    json_set_strv(params, "include", &include);

    /* A rename also matches by its old path. */
    cleanup_strv struct strv exclude = {0};
    for (const struct change *change = list->items; change < list->items + list->count; change++)
        if (change->old_path && !change->selected)
            strv_take(&exclude, glob_for_path(change->path));
    json_set_strv(params, "exclude", &exclude);
}
