#include "client/sbxctl/changes/stat.h"

#include <inttypes.h>

#include "client/sbxctl/format.h"
#include "client/sbxctl/table.h"
#include "client/sbxctl/terminal.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define PIPE_COLUMNS 80
#define NARROWEST_GRAPH 10
#define OCTAL_DIGITS 3

/* Undoes git's quoting, and drops the first `skipped` bytes of the name. */
static char *read_name(const char *at, const char *end, size_t skipped)
{
    struct buffer name = {0};
    bool is_quoted = at < end && *at == '"';
    for (at += is_quoted, end -= is_quoted; at < end; at++) {
        if (*at != '\\' || ++at == end) {
            buffer_append_byte(&name, *at);
        } else if (*at >= '0' && *at <= '3' && end - at >= OCTAL_DIGITS) {
            buffer_append_byte(&name, (char)strtol((char[]){at[0], at[1], at[2], '\0'}, NULL, 8));
            at += OCTAL_DIGITS - 1;
        } else {
            buffer_append(&name, *at == 'n' ? "\n" : *at == 't' ? "\t" : at, 1);
        }
    }
    buffer_consume(&name, MIN(skipped, name.size));
    return buffer_take(&name);
}

/* The line has the same name twice, except for a rename, whose names follow. A change of type has two parts. */
static void begin_file(struct patch_stat *counts, const struct patch_line *line)
{
    const char *end = line->text + line->size;
    const char *names = patch_line_after(line, "diff --git ");
    cleanup_free char *path = read_name(end - (end - names) / 2, end, strlen("b/"));
    if (counts->count == 0 || !string_equal(counts->items[counts->count - 1].path, path))
        ARRAY_APPEND(counts, (struct file_stat){.path = TAKE_PTR(path)});
}

static void take_name(const struct patch_line *line, const char *prefix, char **name)
{
    const char *start = patch_line_after(line, prefix);
    if (!start)
        return;
    free(*name);
    *name = read_name(start, line->text + line->size, 0);
}

void patch_stat_take(void *context, const char *data, size_t size)
{
    struct patch_stat *counts = context;
    const char *end = data + size;
    for (struct patch_line line; patch_next_line(&counts->reader, &data, end, &line);) {
        if (line.kind == LINE_FILE)
            begin_file(counts, &line);
        if (counts->count == 0)
            continue;
        struct file_stat *file = &counts->items[counts->count - 1];
        take_name(&line, "rename from ", &file->old_path);
        take_name(&line, "rename to ", &file->path);
        file->insertions += line.kind == LINE_ADDED;
        file->deletions += line.kind == LINE_REMOVED;
        file->is_binary |= line.kind == LINE_BINARY;
    }
}

/* Escaped. */
static char *shown_name(const struct file_stat *file, size_t *ret_width)
{
    cleanup_free char *name = xasprintf("%s%s%s", file->old_path ?: "", file->old_path ? " => " : "", file->path);
    char *escaped = text_escaped(name);
    text_fit(escaped, SIZE_MAX, ret_width);
    return escaped;
}

struct layout {
    size_t name_width;
    int number_width;
    int64_t graph_width;
    int64_t most_lines;
};

/* A name that is too long for its column is not cut: it pushes its own line out. */
static struct layout measure(const struct patch_stat *counts)
{
    size_t columns = print_is_terminal(stdout) ? (size_t)terminal_size().cols : PIPE_COLUMNS;
    struct layout layout = {0};
    for (const struct file_stat *file = counts->items; file < counts->items + counts->count; file++) {
        size_t width = 0;
        free(shown_name(file, &width));
        int64_t lines = file->insertions + file->deletions;
        int digits = file->is_binary ? (int)strlen("Bin") : snprintf(NULL, 0, "%" PRId64, lines);
        layout.name_width = MAX(layout.name_width, MIN(width, columns * 2 / 3));
        layout.number_width = MAX(layout.number_width, digits);
        layout.most_lines = MAX(layout.most_lines, lines);
    }
    int64_t used = (int64_t)(layout.name_width + strlen("  |   ")) + layout.number_width;
    layout.graph_width = MAX((int64_t)columns - used, NARROWEST_GRAPH);
    return layout;
}

static void print_bar(const struct layout *layout, enum style style, char sign, int64_t lines)
{
    if (lines == 0)
        return;
    if (layout->most_lines > layout->graph_width)
        lines = MAX(lines * (layout->graph_width - 1) / layout->most_lines, 1);
    cleanup_free char *bar = memset(xmalloc((size_t)lines), sign, (size_t)lines);
    print_text(stdout, style, bar, (size_t)lines);
}

static void print_file(const struct layout *layout, const struct file_stat *file)
{
    size_t width = 0;
    cleanup_free char *name = shown_name(file, &width);
    int64_t lines = file->insertions + file->deletions;
    print(stdout, PLAIN, " %s%*s | %*s%s", name, (int)(layout->name_width - MIN(width, layout->name_width)), "",
          layout->number_width, file->is_binary ? "Bin" : format_phrase("%" PRId64, lines).text, lines > 0 ? " " : "");
    print_bar(layout, GREEN, '+', file->insertions);
    print_bar(layout, RED, '-', file->deletions);
    print_newline(stdout);
}

void patch_stat_print(const struct patch_stat *counts)
{
    if (counts->count == 0)
        return;
    const struct layout layout = measure(counts);
    int64_t insertions = 0;
    int64_t deletions = 0;
    for (const struct file_stat *file = counts->items; file < counts->items + counts->count; file++) {
        print_file(&layout, file);
        insertions += file->insertions;
        deletions += file->deletions;
    }
    print(stdout, PLAIN, " %s changed", format_counted((int64_t)counts->count, "file").text);
    if (insertions > 0 || deletions == 0)
        print(stdout, PLAIN, ", %s(+)", format_counted(insertions, "insertion").text);
    if (deletions > 0 || insertions == 0)
        print(stdout, PLAIN, ", %s(-)", format_counted(deletions, "deletion").text);
    print_newline(stdout);
}

void patch_stat_to_json(const struct patch_stat *counts, struct json_object *result)
{
    struct json_object *files = json_set_array(result, "files");
    for (const struct file_stat *file = counts->items; file < counts->items + counts->count; file++) {
        struct json_object *item = json_new_object_with("path", file->path);
        json_set_optional(item, "old_path", file->old_path);
        json_set_int(item, "insertions", file->insertions);
        json_set_int(item, "deletions", file->deletions);
        json_set_bool(item, "binary", file->is_binary);
        json_append(files, item);
    }
}

void patch_stat_free(struct patch_stat *counts)
{
    for (size_t i = 0; i < counts->count; i++) {
        free(counts->items[i].path);
        free(counts->items[i].old_path);
    }
    free(counts->items);
}
