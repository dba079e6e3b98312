#include "client/sbxctl/review/choices.h"

#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/changes/show.h"
#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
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
void choices_reconcile(struct choices *choices)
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

/* Git's state is what the daemon would fold. Hooks, configuration and conflicts keep rows of their own. */
static void mark_git_state(struct choices *choices, struct cli *cli)
{
    struct json_object *params = target_params(cli);
    json_append(json_set_array(params, "include"), json_new_text(GIT_GLOB));
    json_set_bool(params, "fold_git", true);
    cleanup_json struct json_object *result = cli_call_paged(cli, "workspace.changes", params, "changes", 0);
    cleanup_strv struct strv unfolded = {0};
    JSON_EACH (change, json_get(result, "changes"))
        strv_take(&unfolded, change_path_from_json(change, "path"));
    strv_sort_unique(&unfolded);

    for (struct change *change = choices->list.items; change < choices->list.items + choices->list.count; change++) {
        if (!change_lies_in_git(change))
            continue;
        change->is_git_state = !change->conflict && !paths_contain(&unfolded, change->path);
        choices->git_needs_attention |=
            change->conflict ||
            (change->sensitive && (change->is_git_state || string_equal(path_name(change->path), "index")));
    }
}

static bool needs_own_look(const struct choices *choices, const struct change *change)
{
    return change->is_git_state ? choices->git_needs_attention : change_needs_attention(change);
}

void choices_load(struct choices *choices, struct cli *cli)
{
    cleanup_json struct json_object *result =
        cli_call_paged(cli, "workspace.changes", target_params(cli), "changes", 0);
    choices_free(choices);
    choices->revision = xstrdup_or_null(json_get_string(result, "revision"));
    choices->git_summary = refs_sum_up(result);
    refs_describe(result, true, &choices->git_lines);
    change_table_add(&choices->list, json_get(result, "changes"));
    mark_git_state(choices, cli);
    change_table_sort(&choices->list);
    choices->by_path = xcalloc(choices->list.count + 1, sizeof(struct change *));
    for (size_t i = 0; i < choices->list.count; i++) {
        choices->by_path[i] = &choices->list.items[i];
        choices->by_path[i]->selected = !needs_own_look(choices, choices->by_path[i]);
    }
    qsort(choices->by_path, choices->list.count, sizeof(struct change *), compare_paths);
    choices_reconcile(choices);
    choices_arrange(choices);
}

void choices_free(struct choices *choices)
{
    change_table_free(&choices->list);
    free(choices->by_path);
    free(choices->revision);
    free(choices->git_summary);
    ref_lines_free(&choices->git_lines);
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
    for (size_t i = 0; i < choices->list.count; i++) {
        const struct change *change = &choices->list.items[i];
        if (strcasestr(change->is_git_state ? GIT_GLOB : change->path, choices->filter.data))
            rows_add(&choices->rows, &choices->list, i);
    }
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

void change_select(struct change *change, bool selected)
{
    change->selected = selected;
    free(TAKE_PTR(change->hunks));
}

bool change_has_hunk_selected(const struct change *change, size_t hunk)
{
    return change->hunks ? hunk < change->hunk_count && change->hunks[hunk] : change->selected;
}

void change_select_hunk(struct change *change, size_t hunk, size_t count, bool selected)
{
    cleanup_free bool *hunks = xcalloc(count, sizeof(*hunks));
    size_t chosen = 0;
    for (size_t i = 0; i < count; i++) {
        hunks[i] = i == hunk ? selected : change_has_hunk_selected(change, i);
        chosen += hunks[i];
    }
    change_select(change, chosen > 0);
    change->hunks = chosen > 0 && chosen < count ? TAKE_PTR(hunks) : NULL;
    change->hunk_count = count;
}

char choices_mark(const struct choices *choices, struct row row)
{
    bool has_any = false;
    bool has_all = true;
    for (size_t i = row.first; i < row.first + row.count; i++) {
        has_any |= choices->list.items[i].selected;
        has_all &= choices->list.items[i].selected && !choices->list.items[i].hunks;
    }
    if (has_all)
        return 'x';
    return has_any ? '-' : ' ';
}

static void select_row(struct choices *choices, struct row row, bool selected)
{
    for (size_t i = row.first; i < row.first + row.count; i++)
        change_select(&choices->list.items[i], selected);
}

void choices_toggle_current(struct choices *choices)
{
    const struct row *row = choices_current(choices);
    if (!row)
        return;
    bool selected = choices_mark(choices, *row) == ' ';
    select_row(choices, *row, selected);

    /* A directory takes its content along, but never selects what needs a look of its own. */
    const struct change *directory = &choices->list.items[row->first];
    for (size_t i = 0; directory->is_directory && i < choices->list.count; i++) {
        struct change *change = &choices->list.items[i];
        if (path_is_within(change->path, directory->path) && !(selected && needs_own_look(choices, change)))
            change_select(change, selected);
    }
    choices_reconcile(choices);
}

void choices_toggle_hunk(struct choices *choices, size_t hunk, size_t count)
{
    struct change *change = &choices->list.items[choices_current(choices)->first];
    change_select_hunk(change, hunk, count, !change_has_hunk_selected(change, hunk));
    choices_reconcile(choices);
}

static void select_all_rows(struct choices *choices, bool selected)
{
    for (size_t i = 0; i < choices->rows.count; i++)
        select_row(choices, choices->rows.items[i], selected);
    choices_reconcile(choices);
}

void choices_toggle_all(struct choices *choices)
{
    struct tally before = choices_tally(choices, true);
    select_all_rows(choices, true);
    struct tally after = choices_tally(choices, true);
    if (after.total == before.total && after.partial == before.partial)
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
        tally.partial += only_selected && change->hunks;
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

static void set_hunks(const struct change_table *list, struct json_object *params)
{
    for (const struct change *change = list->items; change < list->items + list->count; change++) {
        if (!change->selected || !change->hunks)
            continue;
        struct json_object *file = json_new_object_with("path", change->path);
        struct json_object *numbers = json_set_array(file, "numbers");
        for (size_t i = 0; i < change->hunk_count; i++)
            if (change->hunks[i])
                json_append(numbers, json_object_new_int64((int64_t)i));
        json_append(json_get(params, "hunks") ?: json_set_array(params, "hunks"), file);
    }
}

void choices_set_selection(const struct choices *choices, const struct strv *excluded, struct json_object *params)
{
    const struct change_table *list = &choices->list;
    cleanup_strv struct strv include = {0};
    collect_globs(choices, 0, list->count, 0, &include);
    /* No globs at all would mean everything. */
    if (include.count == 0)
        strv_add(&include, "!*");
    json_set_strv(params, "include", &include);

    cleanup_strv struct strv exclude = {0};
    strv_extend(&exclude, excluded);
    /* A rename also matches by its old path. */
    for (const struct change *change = list->items; change < list->items + list->count; change++)
        if (change->old_path && !change->selected)
            strv_take(&exclude, glob_for_path(change->path));
    json_set_strv(params, "exclude", &exclude);
    set_hunks(list, params);
}
