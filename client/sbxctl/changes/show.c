#include "client/sbxctl/changes/show.h"

#include <string.h>

#include "client/sbxctl/format.h"
#include "protocol/base/alloc.h"

#define RUN_FOLD_LIMIT 10
#define RUN_ROWS 25
#define GROUP_LIMIT 100 /* the daemon leaves larger directories out of `notable` */

static const struct {
    char letter;
    const char *sign;
    enum style style;
} ops[OP_COUNT] = {
    [OP_ADDED] = {'A', "+", GREEN},
    [OP_MODIFIED] = {'M', "~", YELLOW},
    [OP_DELETED] = {'D', "-", RED},
    [OP_RENAMED] = {'R', ">", CYAN},
};

/* Counts files by op, or directories where there is no file. Returns which it was. */
static const char *count_row(const struct change_table *list, struct row row, int64_t counts[OP_COUNT])
{
    struct json_object *group = list->items[row.first].group;
    if (group) {
        struct json_object *summary = json_get(group, "summary");
        int64_t total = json_get_int(summary, "total", 0);
        int64_t files = json_get_int(group, "files", 0);
        for (int op = 0; op < OP_COUNT; op++) {
            counts[op] = json_get_int(summary, change_op_names[op], 0);
            if (counts[op] == total && files > 0) {
                counts[op] = files;
                return "files";
            }
        }
        return "paths";
    }

    bool has_files = false;
    for (size_t i = row.first; i < row.first + row.count; i++)
        has_files |= !list->items[i].is_directory;
    for (size_t i = row.first; i < row.first + row.count; i++)
        counts[list->items[i].op] += !has_files || !list->items[i].is_directory;
    return has_files ? "files" : "paths";
}

static char *describe_counts(const struct change_table *list, struct row row, enum change_op *ret_op)
{
    int64_t counts[OP_COUNT] = {0};
    const char *noun = count_row(list, row, counts);
    struct buffer note = {0};
    int64_t total = 0;
    for (int op = 0; op < OP_COUNT; op++) {
        if (counts[op] == 0)
            continue;
        *ret_op = total == 0 ? (enum change_op)op : OP_MODIFIED;
        total += counts[op];
        buffer_printf(&note, "%s%s ", ops[op].sign, format_count(counts[op]).text);
    }
    buffer_append(&note, noun, strlen(noun) - (total == 1));
    return buffer_take(&note);
}

void row_describe(const struct change_table *list, struct row row, struct row_text *ret)
{
    const struct change *change = &list->items[row.first];
    enum change_op op = change->op;
    struct buffer name = {0};
    if (change->old_path && (row.fold_length == 0 || !change->path[row.fold_length]))
        buffer_printf(&name, "%s -> ", change->old_path);
    buffer_append(&name, change->path, row.fold_length > 0 ? row.fold_length : strlen(change->path));
    if (change->is_directory || row.fold_length > 0)
        buffer_append_byte(&name, '/');
    if (change->root)
        buffer_printf(&name, "  [in %s]", change->root);

    *ret = (struct row_text){.name = buffer_take(&name), .note_style = change->conflict ? RED : YELLOW};
    if (row.fold_length > 0) {
        ret->note = describe_counts(list, row, &op);
        ret->note_style = PLAIN;
    } else if (change->conflict) {
        ret->note = xasprintf("(%sconflict: %s)", change->sensitive ? "sensitive; " : "", change->conflict);
    } else {
        ret->note = xstrdup(change->sensitive ? "(sensitive)" : change->ignored ? "(ignored)" : "");
        ret->note_style = change->sensitive ? YELLOW : DIM;
    }
    ret->letter = ops[op].letter;
    ret->style = ops[op].style;
}

void row_text_free(struct row_text *text)
{
    free(text->name);
    free(text->note);
}

void row_print(FILE *out, const struct change_table *list, struct row row)
{
    CLEANUP(row_text_free) struct row_text text;
    row_describe(list, row, &text);
    bool urgent = change_needs_attention(&list->items[row.first]);
    print(out, urgent ? text.note_style : PLAIN, urgent ? "! " : "  ");
    print(out, text.style, "%c", text.letter);
    print(out, urgent ? BOLD : PLAIN, " %s", text.name);
    if (*text.note)
        print(out, text.note_style, "  %s", text.note);
    print_newline(out);
}

int64_t change_table_print(FILE *out, const struct change_table *list, size_t fold_limit, size_t max_rows)
{
    CLEANUP(rows_free) struct rows rows = {0};
    rows_fold(&rows, list, fold_limit);
    int64_t shown = 0;
    size_t ordinary = 0;
    for (size_t i = 0; i < rows.count && ordinary < max_rows; i++) {
        const struct change *head = &list->items[rows.items[i].first];
        row_print(out, list, rows.items[i]);
        ordinary += !change_needs_attention(head);
        shown += json_get_int(json_get(head->group, "summary"), "total", (int64_t)rows.items[i].count);
    }
    return shown;
}

void folded_print(FILE *out, struct json_object *result)
{
    JSON_EACH (group, json_get(result, "folded")) {
        CLEANUP(change_table_free) struct change_table list = {0};
        change_table_add_group(&list, group);
        if (list.count == 0)
            continue;
        enum change_op op = OP_MODIFIED;
        cleanup_free char *counts = describe_counts(&list, (struct row){0, 1}, &op);
        print_line(out, DIM, "  %c %s/  %s, %s", ops[op].letter, list.items[0].path, counts,
                   json_get_bool(group, "git") ? "git's own" : "ignored");
    }
}

void run_changes_print(FILE *out, struct json_object *run)
{
    CLEANUP(change_table_free) struct change_table list = {0};
    struct json_object *changes = json_get(run, "changes");
    int64_t total = json_get_int(json_get(run, "summary"), "total", 0);
    change_table_add(&list, changes);

    /* A run lists only its first changes; past those, it has totals for directories and the changes that stand out. */
    if (total > (int64_t)json_length(changes)) {
        change_table_add(&list, json_get(run, "notable"));
        JSON_EACH (group, json_get(run, "groups"))
            if (json_get_int(json_get(group, "summary"), "total", 0) > GROUP_LIMIT)
                change_table_add_group(&list, group);
    }
    change_table_sort(&list);

    int64_t shown = change_table_print(out, &list, RUN_FOLD_LIMIT, RUN_ROWS);
    if (shown < total)
        print_line(out, DIM, "    and %s more", format_count(total - shown).text);
}
