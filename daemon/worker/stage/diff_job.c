/* workspace.diff: sensitive changes first, in pages that concatenate to one patch. */

#include "backends/changes/diff.h"
#include "daemon/worker/stage/jobs.h"
#include "daemon/worker/stage/review.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

/* JSON spells a byte in up to six, and base64 may come on top; the reply must still fit one message. */
#define ENCODED_BYTES (MESSAGE_MAX_BYTES * 3 / 4)

struct page {
    struct buffer patch;
    size_t encoded_bytes;
    int64_t lines_left; /* negative: no limit */
    bool truncated;
    bool is_full;

    /* Where it has got to. Positions go through the list twice, for the sensitive changes and for the rest. */
    size_t position;
    size_t offset;
};

static int parse_cursor(const char *cursor, const char *revision, struct page *page, struct error *err)
{
    char *end = NULL;
    page->position = strtoull(cursor, &end, 10);
    if (*end == ':')
        page->offset = strtoull(end + 1, &end, 10);
    if (*end != ':')
        return error_raise(err, ERROR_INVALID_PARAMS, "params.cursor must be the next_cursor of an earlier reply");
    if (string_equal(end + 1, revision))
        return 0;
    int r = error_raise(err, ERROR_CONFLICT, "the changes are no longer those of the patch's earlier pages");
    error_hint(err, "ask for the patch again from its start");
    return r;
}

/* Appends as much of one change's text as the page and max_lines allow. */
static void add_text(struct page *page, const struct buffer *text)
{
    size_t start = MIN(page->offset, text->size);
    size_t end = start;
    while (end < text->size && page->lines_left != 0 && !page->is_full) {
        unsigned char byte = (unsigned char)text->data[end++];
        page->lines_left -= byte == '\n' && page->lines_left > 0;
        page->encoded_bytes += byte < 0x20 ? 8 : byte < 0x80 ? 3 : 5;
        page->is_full = page->encoded_bytes >= ENCODED_BYTES || page->patch.size + end - start >= LIMIT_PATCH_BYTES;
    }
    if (end < text->size)
        end -= utf8_incomplete_tail(text->data + start, end - start);
    buffer_append(&page->patch, buffer_string(text) + start, end - start);

    page->truncated |= end < text->size && page->lines_left == 0;
    page->offset = end < text->size ? end : 0;
    page->position += end == text->size;
}

/* Git's own files would drown a patch, and git would not apply them. */
static bool belongs_in_patch(const struct change *change, bool names_git)
{
    return change->sensitive || names_git || !tree_git_path(change->tree, change->new.path) ||
           !tree_git_path(change->tree, change->old.path);
}

static bool names_git_directory(const struct strv *include)
{
    STRV_EACH (glob, include)
        if (strstr(glob, ".git"))
            return true;
    return false;
}

static int fill_page(struct job *job, const struct change_list *list, bool names_git, struct page *page,
                     struct error *err)
{
    struct progress progress = job_progress(job);
    while (page->position < 2 * list->count && !page->is_full) {
        const struct change *change = &list->items[page->position % list->count];
        cleanup_buffer struct buffer text = {0};
        int r = progress_step(&progress, "comparing", page->position, 2 * list->count, err);
        if (r == 0 && change->sensitive == (page->position < list->count) && belongs_in_patch(change, names_git))
            r = change_diff(change, &text, &page->truncated, err);
        if (r < 0)
            return r;
        add_text(page, &text);
        if (page->lines_left == 0 && page->truncated)
            break;
    }
    return 0;
}

int diff_job(struct job *job, struct error *err)
{
    cleanup_strv struct strv include = {0};
    cleanup_strv struct strv exclude = {0};
    const char *cursor = NULL;
    struct page page = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_STRV("include", &include), FIELD_STRV("exclude", &exclude),
                          FIELD_INT("max_lines", &page.lines_left, 0, INT64_MAX), FIELD_STRING("cursor", &cursor));
    if (page.lines_left == 0)
        page.lines_left = -1;
    cleanup_review struct review review = {0};
    if (r == 0)
        r = review_open(job, &include, &exclude, &review, err);
    if (r == 0 && cursor)
        r = parse_cursor(cursor, review.revision, &page, err);
    if (r == 0)
        r = fill_page(job, &review.changes, names_git_directory(&include), &page, err);
    cleanup_buffer struct buffer patch = page.patch;
    if (r < 0)
        return r;

    bool more = page.is_full && page.lines_left != 0 && page.position < 2 * review.changes.count;
    cleanup_free char *next = more ? xasprintf("%zu:%zu:%s", page.position, page.offset, review.revision) : NULL;
    json_set_bytes(job->result, "patch", buffer_string(&patch), patch.size);
    json_set_bool(job->result, "truncated", page.truncated);
    json_set_string(job->result, "revision", review.revision);
    json_set_string(job->result, "next_cursor", next);
    return 0;
}
