/* workspace.diff: sensitive changes first, in pages that concatenate to one patch.
 *
 * A page's files are read first, and compared once the workspace is free again: comparing can take minutes. */

#include <inttypes.h>

#include "backends/layers/changes/diff.h"
#include "backends/stage/ops/review.h"
#include "daemon/worker/stage/change_json.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

/* JSON spells a byte in up to six, and base64 may come on top; the reply must still fit one message. */
#define ENCODED_BYTES (MESSAGE_MAX_BYTES * 3 / 4)
/* A page ends early once the files that were read for it take this much memory. */
#define BATCH_BYTES (256 * MIB_BYTES)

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

struct batch_item {
    size_t position;
    struct diff_input input;
};

/* What was read for one page. */
struct batch {
    struct batch_item *items;
    size_t count;
    size_t capacity;
    size_t end;   /* the position after it */
    size_t total; /* the position after the whole patch */
    char *revision;
    char *key; /* of the list that the positions are in */
};

static void batch_free(struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        diff_input_free(&batch->items[i].input);
    free(batch->items);
    free(batch->revision);
    free(batch->key);
}

static int parse_cursor(const char *cursor, const char *key, struct page *page, struct error *err)
{
    char *end = NULL;
    page->position = strtoull(cursor, &end, 10);
    if (*end == ':')
        page->offset = strtoull(end + 1, &end, 10);
    if (*end != ':')
        return error_raise(err, ERROR_INVALID_PARAMS, "params.cursor must be the next_cursor of an earlier reply");
    if (string_equal(end + 1, key))
        return 0;
    error_raise(err, ERROR_CONFLICT, "the changes are no longer those of the patch's earlier pages");
    return error_hint(err, "ask for the patch again from its start");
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
        if (strstr(glob, GIT_DIR_NAME))
            return true;
    return false;
}

/* Reads from the page's position on, until the page is sure to be full. */
static int read_batch(struct job *job, const struct change_list *list, bool names_git, const struct page *page,
                      struct batch *out, struct error *err)
{
    size_t held_bytes = 0;
    size_t patch_bytes = 0;
    out->total = 2 * list->count;
    for (out->end = page->position; out->end < out->total; out->end++) {
        if (held_bytes >= BATCH_BYTES || patch_bytes >= page->offset + LIMIT_PATCH_BYTES)
            break;
        const struct change *change = &list->items[out->end < list->count ? out->end : out->end - list->count];
        if (change->sensitive != (out->end < list->count) || !belongs_in_patch(change, names_git))
            continue;
        int r = progress_step(&job->progress, "reading", out->count, list->count, err);
        if (r < 0)
            return r;

        struct batch_item *item = ARRAY_APPEND(out, (struct batch_item){0});
        item->position = out->end;
        diff_input_read(change, &item->input);
        held_bytes += item->input.old.content.size + item->input.new.content.size;
        patch_bytes += diff_input_least_bytes(&item->input);
    }
    return 0;
}

static int fill_page(struct job *job, struct batch *batch, struct page *page, struct error *err)
{
    for (size_t i = 0; i < batch->count; i++) {
        struct diff_input *input = &batch->items[i].input;
        page->position = batch->items[i].position;
        if (page->is_full)
            return 0;
        cleanup_buffer struct buffer text = {0};
        int r = progress_report(&job->progress, "comparing", (int64_t)page->position, (int64_t)batch->total, err);
        if (r == 0)
            r = diff_write(input, &job->progress, &text, err);
        if (r < 0)
            return r;
        page->truncated |= input->old.unread || input->new.unread;
        diff_input_free(input);
        add_text(page, &text);
        if (page->position == batch->items[i].position || (page->lines_left == 0 && page->truncated))
            return 0;
    }
    page->position = batch->end;
    return 0;
}

/* What is listed, and in which order, depends on the host's git settings too. */
static char *key_of(const struct review *review)
{
    uint64_t sum = 0;
    for (const struct change *change = review->changes.items; change < review->changes.items + review->changes.count;
         change++)
        sum = sum * 31 + digest_of(change->new.path, strlen(change->new.path)).low + change->sensitive;
    return xasprintf("%s%016" PRIx64, review->revision, sum);
}

/* The only step that holds the workspace. */
static int read_workspace(struct job *job, struct page *page, struct batch *out, struct error *err)
{
    cleanup_change_filter struct change_filter filter = {0};
    const char *cursor = NULL;
    bool folds = false;
    struct review_scope scope = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FILTER_FIELDS(&filter), SCOPE_FIELDS(&scope),
                          FIELD_BOOL("fold_ignored", &folds), FIELD_INT("max_lines", &page->lines_left, 0, INT64_MAX),
                          FIELD_STRING("cursor", &cursor));
    if (r < 0)
        return r;
    if (page->lines_left == 0)
        page->lines_left = -1;

    cleanup_review struct review review = {0};
    r = job_open_review(job, &scope, &filter, &review, err);
    if (r < 0)
        return r;
    if (folds)
        json_set_folded(job->result, &review.changes, true, false);
    out->revision = xstrdup(review.revision);
    out->key = key_of(&review);
    if (cursor && (r = parse_cursor(cursor, out->key, page, err)) < 0)
        return r;
    return read_batch(job, &review.changes, names_git_directory(&filter.include), page, out, err);
}

int diff_job(struct job *job, struct error *err)
{
    struct page page = {0};
    CLEANUP(batch_free) struct batch batch = {0};
    int r = read_workspace(job, &page, &batch, err);
    if (r < 0)
        return r;
    job_send_event(job, JOB_EVENT_RELEASED, NULL);

    r = fill_page(job, &batch, &page, err);
    cleanup_buffer struct buffer patch = page.patch;
    if (r < 0)
        return r;

    bool is_unfinished = page.position < batch.total;
    bool more = is_unfinished && page.lines_left != 0;
    cleanup_free char *next = more ? xasprintf("%zu:%zu:%s", page.position, page.offset, batch.key) : NULL;
    json_set_bytes(job->result, "patch", buffer_string(&patch), patch.size);
    json_set_bool(job->result, "truncated", page.truncated || (is_unfinished && !more));
    json_set_string(job->result, "revision", batch.revision);
    json_set_string(job->result, "next_cursor", next);
    return 0;
}
