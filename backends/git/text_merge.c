#include "backends/git/text_merge.h"

#include <git2.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

#define TEXT_PROBE_BYTES 8000
#define PATCH_CONTEXT_LINES 3
#define OPENING_MARKER "<<<<<<< workspace"
#define MIDDLE_MARKER "======="
#define CLOSING_MARKER ">>>>>>> host"

bool content_is_text(const struct buffer *content)
{
    return !memchr(buffer_string(content), '\0', MIN(content->size, TEXT_PROBE_BYTES));
}

static git_merge_file_input input_of(const struct buffer *content)
{
    return (git_merge_file_input){
        .version = GIT_MERGE_FILE_INPUT_VERSION, .ptr = buffer_string(content), .size = content->size};
}

static bool merge(const struct buffer *base, const struct buffer *ours, const struct buffer *theirs, bool marks,
                  struct buffer *out)
{
    const git_merge_file_input inputs[] = {input_of(base), input_of(ours), input_of(theirs)};
    const git_merge_file_options options = {GIT_MERGE_FILE_OPTIONS_VERSION, .our_label = "workspace",
                                            .their_label = "host"};
    git_merge_file_result result = {0};
    bool is_clean = git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], &options) == 0 && result.automergeable;
    if (is_clean || marks)
        buffer_append(out, result.ptr ?: "", result.len);
    git_merge_file_result_free(&result);
    return is_clean;
}

bool text_merge(const struct buffer *base, const struct buffer *ours, const struct buffer *theirs, struct buffer *out)
{
    return merge(base, ours, theirs, false, out);
}

void text_merge_with_markers(const struct buffer *base, const struct buffer *workspace, const struct buffer *host,
                             struct buffer *out)
{
    merge(base, workspace, host, true, out);
}

/* Where the line that begins at `at` ends, behind its newline. */
static size_t line_end(const struct buffer *text, size_t at)
{
    const char *newline = at < text->size ? memchr(text->data + at, '\n', text->size - at) : NULL;
    return newline ? (size_t)(newline - text->data) + 1 : text->size;
}

static bool is_marker(const char *line, const char *marker)
{
    return string_starts_with(line, marker) && strchr("\r\n", line[strlen(marker)]);
}

bool text_has_markers(const struct buffer *text)
{
    for (size_t at = 0; at < text->size; at = line_end(text, at))
        if (is_marker(text->data + at, OPENING_MARKER) || is_marker(text->data + at, CLOSING_MARKER))
            return true;
    return false;
}

void text_drop_markers(const struct buffer *text, struct buffer *out)
{
    enum {
        OUTSIDE,
        WORKSPACE,
        HOST
    } side = OUTSIDE;
    for (size_t at = 0; at < text->size; at = line_end(text, at)) {
        const char *line = text->data + at;
        if (is_marker(line, OPENING_MARKER))
            side = WORKSPACE;
        else if (side == WORKSPACE && is_marker(line, MIDDLE_MARKER))
            side = HOST;
        else if (is_marker(line, CLOSING_MARKER))
            side = OUTSIDE;
        else if (side != HOST)
            buffer_append(out, line, line_end(text, at) - at);
    }
}

/* Replaces the bytes [start, end) of the old text. */
struct hunk {
    size_t start;
    size_t end;
    const char *text;
    size_t size;
};

/* A place in a text, which only moves forward. */
struct line_cursor {
    const struct buffer *text;
    int line;
    size_t at;
};

struct hunks {
    struct hunk *items;
    size_t count;
    size_t capacity;
    struct line_cursor old;
    struct line_cursor new;
};

static void hunks_free(struct hunks *hunks)
{
    free(hunks->items);
}

#define cleanup_hunks CLEANUP(hunks_free)

static size_t seek_line(struct line_cursor *cursor, int line)
{
    for (; cursor->line < line; cursor->line++)
        cursor->at = line_end(cursor->text, cursor->at);
    return cursor->at;
}

/* A range counts from 1, but an empty one names the line before it. */
static int add_hunk(const git_diff_delta *delta, const git_diff_hunk *range, void *context)
{
    (void)delta;
    struct hunks *hunks = context;
    int old_first = range->old_start - (range->old_lines > 0);
    int new_first = range->new_start - (range->new_lines > 0);
    struct hunk hunk = {seek_line(&hunks->old, old_first)};
    hunk.end = seek_line(&hunks->old, old_first + range->old_lines);
    size_t start = seek_line(&hunks->new, new_first);
    hunk.text = buffer_string(hunks->new.text) + start;
    hunk.size = seek_line(&hunks->new, new_first + range->new_lines) - start;
    ARRAY_APPEND(hunks, hunk);
    return 0;
}

/* With the options of patch.c. */
static bool find_hunks(const struct buffer *old, const struct buffer *new, uint32_t context_lines, struct hunks *out)
{
    git_diff_options options;
    git_diff_options_init(&options, GIT_DIFF_OPTIONS_VERSION);
    options.flags = GIT_DIFF_FORCE_TEXT | GIT_DIFF_INDENT_HEURISTIC;
    options.context_lines = context_lines;
    out->old.text = old;
    out->new.text = new;
    return git_diff_buffers(buffer_string(old), old->size, "x", buffer_string(new), new->size, "x", &options, NULL,
                            NULL, add_hunk, NULL, out) == 0;
}

/* False if that would join a last line, which has no newline, with another. */
static bool append_lines(struct buffer *out, const char *text, size_t size)
{
    bool joins = size > 0 && out->size > 0 && out->data[out->size - 1] != '\n';
    buffer_append(out, text, size);
    return !joins;
}

/* Appends the old text from `*done` up to the hunk, and then the hunk. */
static bool append_hunk(const struct buffer *old, const struct hunk *hunk, size_t *done, struct buffer *out)
{
    bool fits = hunk->start >= *done && append_lines(out, buffer_string(old) + *done, hunk->start - *done) &&
                append_lines(out, hunk->text, hunk->size);
    *done = hunk->end;
    return fits;
}

bool text_merge_closely(const struct buffer *base, const struct buffer *ours, const struct buffer *theirs,
                        struct buffer *out)
{
    cleanup_hunks struct hunks left = {0};
    cleanup_hunks struct hunks right = {0};
    bool fits = find_hunks(base, ours, 0, &left) && find_hunks(base, theirs, 0, &right);
    size_t done = 0;
    for (size_t l = 0, r = 0; fits && (l < left.count || r < right.count);) {
        const struct hunk last = {SIZE_MAX, SIZE_MAX, ""};
        const struct hunk *a = l < left.count ? &left.items[l] : &last;
        const struct hunk *b = r < right.count ? &right.items[r] : &last;
        bool same_place = a->start == b->start && a->end == b->end;
        bool takes_left = same_place || a->start < b->start || (a->start == b->start && a->end < b->end);
        fits = (!same_place || (a->size == b->size && memcmp(a->text, b->text, a->size) == 0)) &&
               append_hunk(base, takes_left ? a : b, &done, out);
        l += takes_left;
        r += same_place || !takes_left;
    }
    return fits && append_lines(out, buffer_string(base) + done, base->size - done);
}

int64_t text_take_hunks(const struct buffer *old, const struct buffer *new, const int64_t *chosen, size_t count,
                        struct buffer *out)
{
    cleanup_hunks struct hunks hunks = {0};
    if (!find_hunks(old, new, PATCH_CONTEXT_LINES, &hunks))
        return -EIO;
    cleanup_free bool *is_chosen = xcalloc(hunks.count + 1, sizeof(bool));
    for (size_t i = 0; i < count; i++)
        is_chosen[MIN((uint64_t)chosen[i], hunks.count)] = true;
    size_t done = 0;
    for (size_t i = 0; i < hunks.count; i++)
        if (is_chosen[i])
            append_hunk(old, &hunks.items[i], &done, out);
    buffer_append(out, buffer_string(old) + done, old->size - done);
    return (int64_t)hunks.count;
}
