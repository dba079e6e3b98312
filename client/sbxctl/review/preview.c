#include "client/sbxctl/review/preview.h"

#include "client/sbxctl/changes/patch.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/table.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

#define PREVIEW_LINES 2000
#define PREVIEW_WRAPPED_LINES 20000
#define HUNK_MARK "  [ ] "
#define TAB_SPACES "    "

/* Lines wrap: one that was cut could hide its worst part past the edge. */
static void add_line(struct preview *preview, enum style style, const char *data, size_t size)
{
    cleanup_buffer struct buffer text = {0};
    for (const char *end = data + size; data < end;) {
        const char *tab = memchr(data, '\t', (size_t)(end - data));
        text_escape(&text, data, (size_t)((tab ? tab : end) - data), false);
        buffer_append_string(&text, tab ? TAB_SPACES : "");
        data = tab ? tab + 1 : end;
    }

    const char *rest = buffer_string(&text);
    do {
        size_t width = 0;
        size_t length = text_fit(rest, preview->width, &width);
        ARRAY_APPEND(preview, (struct styled_text){xmemdup(rest, length), style});
        rest += length;
    } while (*rest && preview->count < PREVIEW_WRAPPED_LINES);
}

static void add_note(struct preview *preview, enum style style, const char *text)
{
    add_line(preview, style, text, strlen(text));
}

static void add_hunk_line(struct preview *preview, const struct patch_line *line)
{
    cleanup_buffer struct buffer text = {0};
    buffer_append_string(&text, HUNK_MARK);
    buffer_append(&text, line->text, line->size);
    ARRAY_APPEND(&preview->hunks, preview->count);
    add_line(preview, line->style, text.data, text.size);
}

/* Hunks can be chosen only if all of them are on view. */
static void add_patch(struct preview *preview, const struct change *change, struct json_object *result)
{
    cleanup_buffer struct buffer patch = {0};
    json_get_bytes(result, "patch", &patch);
    bool is_cut = json_get_bool(result, "truncated") || json_get(result, "next_cursor");
    bool has_hunks = !is_cut && !change->conflict && patch_count_hunks(&patch) > 1;

    const char *data = buffer_string(&patch);
    const char *end = data + patch.size;
    struct patch_reader reader = {0};
    for (struct patch_line line;
         preview->count < PREVIEW_WRAPPED_LINES && patch_next_line(&reader, &data, end, &line);) {
        if (has_hunks && line.kind == LINE_HUNK)
            add_hunk_line(preview, &line);
        else
            add_line(preview, line.style, line.text, line.size);
    }
    is_cut |= preview->count >= PREVIEW_WRAPPED_LINES;
    if (is_cut)
        preview->hunks.count = 0;

    if (patch.size == 0)
        add_note(preview, DIM, "A patch cannot show this change.");
    if (is_cut && !reader.in_binary)
        add_note(preview, YELLOW, "The diff is cut short here; 'sbxctl diff PATH' has all of it.");
}

static void add_refs(struct preview *preview, const struct ref_lines *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        add_note(preview, lines->items[i].style, lines->items[i].text);
}

static bool add_diff(struct preview *preview, struct cli *cli, const struct change *change, const char *revision)
{
    cleanup_strv struct strv include = {0};
    strv_take(&include, glob_for_path(change->path));
    struct json_object *params = target_params(cli);
    json_set_strv(params, "include", &include);
    json_set_int(params, "max_lines", PREVIEW_LINES);

    cleanup_json struct json_object *result = NULL;
    if (cli_try(cli, "workspace.diff", params, &result) < 0) {
        add_note(preview, RED, cli->err.message);
        return true;
    }
    add_patch(preview, change, result);
    return json_string_is(result, "revision", revision);
}

bool preview_update(struct preview *preview, struct cli *cli, const struct choices *choices, size_t width)
{
    const struct row *current = choices_current(choices);
    struct row row = current ? *current : (struct row){0};
    if (preview->width == width && memcmp(&preview->row, &row, sizeof(row)) == 0)
        return true;
    preview_free(preview);
    preview->row = row;
    preview->width = width;
    if (!current)
        return true;

    const struct change *change = &choices->list.items[row.first];
    if (change->is_git_state) {
        add_note(preview, DIM, "Git's commits, refs and index. They are applied together.");
        add_refs(preview, &choices->git_lines);
        return true;
    }
    if (change->conflict) {
        cleanup_free char *note = xasprintf("Conflict: %s", change->conflict);
        add_note(preview, RED, note);
    }
    if (change->conflict && change_lies_in_git(change))
        add_refs(preview, &choices->git_lines);
    if (change->sensitive)
        add_note(preview, YELLOW, "Sensitive: once applied, this can run on the host.");

    if (row.fold_length > 0)
        add_note(preview, DIM,
                 format_phrase("%s here; Enter lists them.", format_counted((int64_t)row.count, "change").text).text);
    else if (change->is_directory && change->op != OP_RENAMED)
        add_note(preview, DIM, "A directory. Toggling it toggles what it holds.");
    else
        return add_diff(preview, cli, change, choices->revision);
    return true;
}

void preview_scroll(struct preview *preview, int64_t lines, size_t height)
{
    int64_t wanted = MIN((int64_t)preview->top + lines, (int64_t)preview->count - (int64_t)height);
    preview->top = (size_t)MAX(wanted, 0);

    /* A toggle must act on a hunk that is on view. */
    const size_t *starts = preview->hunks.items;
    while (preview->hunk + 1 < preview->hunks.count && starts[preview->hunk + 1] <= preview->top)
        preview->hunk++;
    while (preview->hunk > 0 && starts[preview->hunk] >= preview->top + height)
        preview->hunk--;
}

void preview_move_hunk(struct preview *preview, int64_t steps)
{
    if (preview->hunks.count == 0)
        return;
    int64_t wanted = MIN((int64_t)preview->hunk + steps, (int64_t)preview->hunks.count - 1);
    preview->hunk = (size_t)MAX(wanted, 0);
    preview->top = preview->hunks.items[preview->hunk];
}

void preview_mark_hunks(struct preview *preview, const struct choices *choices)
{
    for (size_t i = 0; i < preview->hunks.count; i++) {
        char *mark = preview->items[preview->hunks.items[i]].text;
        mark[0] = i == preview->hunk ? '>' : ' ';
        mark[strcspn(HUNK_MARK, "[") + 1] =
            change_has_hunk_selected(&choices->list.items[preview->row.first], i) ? 'x' : ' ';
    }
}

void preview_free(struct preview *preview)
{
    for (size_t i = 0; i < preview->count; i++)
        free(preview->items[i].text);
    free(preview->items);
    free(preview->hunks.items);
    *preview = (struct preview){0};
}
