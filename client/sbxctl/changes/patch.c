#include "client/sbxctl/changes/patch.h"

#include <string.h>

#define COMMENT "# "

const char *patch_line_after(const struct patch_line *line, const char *prefix)
{
    size_t end = line->margin + strlen(prefix);
    return line->size >= end && memcmp(line->text + line->margin, prefix, strlen(prefix)) == 0 ? line->text + end
                                                                                               : NULL;
}

/* Content always has a prefix, so it cannot pass for a header. */
static enum line_kind kind_of(const struct patch_reader *reader, const struct patch_line *line)
{
    if (patch_line_after(line, "diff --git "))
        return LINE_FILE;
    if (patch_line_after(line, "GIT binary patch") || patch_line_after(line, "Binary files "))
        return LINE_BINARY;
    if (patch_line_after(line, "@@"))
        return LINE_HUNK;
    if (!reader->in_hunk)
        return LINE_HEADER;
    return patch_line_after(line, "+") ? LINE_ADDED : patch_line_after(line, "-") ? LINE_REMOVED : LINE_CONTEXT;
}

/* Returns whether the line is shown. */
static bool classify(struct patch_reader *reader, struct patch_line *line)
{
    static const char binary_note[] = "Binary file; 'sbxctl diff > FILE' writes its data";
    static const enum style styles[] = {
        [LINE_FILE] = BOLD,     [LINE_HEADER] = BOLD, [LINE_BINARY] = BOLD, [LINE_HUNK] = CYAN,
        [LINE_CONTEXT] = PLAIN, [LINE_ADDED] = GREEN, [LINE_REMOVED] = RED,
    };
    line->margin = patch_line_after(line, COMMENT) ? strlen(COMMENT) : 0;
    line->kind = kind_of(reader, line);
    line->style = styles[line->kind];
    if (line->kind == LINE_FILE)
        *reader = (struct patch_reader){0};
    if (reader->in_binary)
        return false;

    reader->in_hunk |= line->kind == LINE_HUNK;
    reader->in_binary = patch_line_after(line, "GIT binary patch") != NULL;
    if (reader->in_binary)
        *line = (struct patch_line){binary_note, strlen(binary_note), .kind = LINE_BINARY, .style = DIM};
    return true;
}

bool patch_next_line(struct patch_reader *reader, const char **data, const char *end, struct patch_line *ret)
{
    while (*data < end) {
        const char *newline = memchr(*data, '\n', (size_t)(end - *data));
        *ret = (struct patch_line){*data, (size_t)((newline ? newline : end) - *data)};
        *data = newline ? newline + 1 : end;
        if (classify(reader, ret))
            return true;
    }
    return false;
}

void patch_print(struct patch_reader *reader, FILE *out, const char *data, size_t size)
{
    const char *end = data + size;
    for (struct patch_line line; patch_next_line(reader, &data, end, &line);) {
        print_text(out, line.style, line.text, line.size);
        print_newline(out);
    }
}

size_t patch_count_hunks(const struct buffer *patch)
{
    const char *data = buffer_string(patch);
    const char *end = data + patch->size;
    struct patch_reader reader = {0};
    size_t files = 0;
    size_t hunks = 0;
    for (struct patch_line line; patch_next_line(&reader, &data, end, &line);) {
        if (line.margin > 0 || patch_line_after(&line, "rename from "))
            return 0;
        files += line.kind == LINE_FILE;
        hunks += line.kind == LINE_HUNK;
    }
    return files == 1 ? hunks : 0;
}
