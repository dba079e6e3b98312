#include "client/sbxctl/changes/patch.h"

#include <string.h>

static bool line_starts_with(const struct patch_line *line, const char *prefix)
{
    return line->size >= strlen(prefix) && memcmp(line->text, prefix, strlen(prefix)) == 0;
}

/* Returns whether the line is shown. Content always has a prefix, so it cannot pass for a header. */
static bool classify(struct patch_reader *reader, struct patch_line *line)
{
    static const char binary_note[] = "Binary file; 'sbxctl diff > FILE' writes its data";
    if (line_starts_with(line, "diff --git "))
        *reader = (struct patch_reader){0};
    if (reader->in_binary)
        return false;

    if (line_starts_with(line, "GIT binary patch")) {
        reader->in_binary = true;
        *line = (struct patch_line){binary_note, strlen(binary_note), DIM};
    } else if (line_starts_with(line, "@@")) {
        reader->in_hunk = true;
        line->style = CYAN;
    } else if (!reader->in_hunk) {
        line->style = BOLD;
    } else {
        line->style = line_starts_with(line, "+") ? GREEN : line_starts_with(line, "-") ? RED : PLAIN;
    }
    return true;
}

bool patch_next_line(struct patch_reader *reader, const char **data, const char *end, struct patch_line *ret)
{
    while (*data < end) {
        const char *newline = memchr(*data, '\n', (size_t)(end - *data));
        *ret = (struct patch_line){*data, (size_t)((newline ? newline : end) - *data), PLAIN};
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
