#include "backends/layers/merge.h"

bool merge_read_text(int root_fd, const char *path, const struct node *node, bool owned, struct buffer *out)
{
    cleanup_fd int fd = node_open(root_fd, path, node, owned);
    return fd >= 0 && node_read(fd, node, LIMIT_MERGE_BYTES, out) == 0 && content_is_text(out);
}

struct line {
    const char *start;
    size_t size;
    size_t text; /* which of three */
};

static void add_lines(struct buffer *lines, const struct buffer *text, size_t index)
{
    for (size_t at = 0; at < text->size;) {
        const char *end = memchr(text->data + at, '\n', text->size - at);
        struct line line = {text->data + at, end ? (size_t)(end - text->data) - at : text->size - at, index};
        buffer_append(lines, &line, sizeof(line));
        at += line.size + 1;
    }
}

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left;
    const struct line *b = right;
    return a->size != b->size ? (a->size > b->size) - (a->size < b->size) : memcmp(a->start, b->start, a->size);
}

/* Whether `text` has every line that `after` gained, and none that it lost. An edit that only moved lines is a no. */
static bool keeps_line_counts(const struct buffer *before, const struct buffer *after, const struct buffer *text)
{
    cleanup_buffer struct buffer all = {0};
    add_lines(&all, before, 0);
    add_lines(&all, after, 1);
    add_lines(&all, text, 2);
    struct line *lines = (void *)all.data;
    size_t count = all.size / sizeof(*lines);
    if (count > 1)
        qsort(lines, count, sizeof(*lines), compare_lines);

    bool any_differs = false;
    for (size_t first = 0, end; first < count; first = end) {
        size_t times[3] = {0};
        for (end = first; end < count && compare_lines(&lines[first], &lines[end]) == 0; end++)
            times[lines[end].text]++;
        if ((times[1] > times[0] && times[2] < times[1]) || (times[1] < times[0] && times[2] > times[1]))
            return false;
        any_differs |= times[0] != times[1];
    }
    return any_differs;
}

/* Edits of neighbouring lines do not merge even when one was made on top of the other, so lines are then counted. */
bool merge_is_contained(const struct buffer *before, const struct buffer *after, const struct buffer *text)
{
    cleanup_buffer struct buffer merged = {0};
    if (!text_merge(before, text, after, &merged))
        return keeps_line_counts(before, after, text);
    return buffer_equal(&merged, text);
}

bool merge_item(const struct item *item, const struct buffer *theirs, struct buffer *out)
{
    cleanup_buffer struct buffer base = {0};
    cleanup_buffer struct buffer ours = {0};
    return layer_read_base(item->layer, item->entry, &base) == 0 &&
           merge_read_text(layer_files(item->layer), item->path, &item->entry->staged, true, &ours) &&
           text_merge(&base, &ours, theirs, out);
}

bool merge_is_unresolved(const struct item *item)
{
    cleanup_buffer struct buffer text = {0};
    return item->entry->flags & ENTRY_UNRESOLVED && S_ISREG(item->entry->staged.mode) &&
           merge_read_text(layer_files(item->layer), item->path, &item->entry->staged, true, &text) &&
           text_has_markers(&text);
}
