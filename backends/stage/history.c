#include "backends/stage/history.h"

#include <stdio.h>

#include "backends/stage/history_content.h"
#include "protocol/base/alloc.h"
#include "protocol/base/test_hook.h"

#define NEXT_HISTORY_FILE "work.history"
#define BURST_PAUSE_MS 1000
#define LONGEST_BURST_MS 30000
/* With no process alive nothing is overwritten, so the contents of a larger step wait for the next run, if one comes.
 */
#define PROMPT_DELTA_BYTES (100L * 1024)

static bool open_writer(const struct stage *stage, bool makes, struct history_writer *out)
{
    return history_writer_open(stage->dir_fd, HISTORY_FILE, makes && stage->ops->kind != STAGED_DIRECT, out);
}

void history_load(const struct stage *stage, struct history *out)
{
    cleanup_history_writer struct history_writer writer;
    writer.has_failed = open_writer(stage, false, &writer) && !history_read(&writer, 0, out);
    if (writer.has_failed)
        history_free(out);
}

int history_record_scan(struct stage *stage, size_t tree, const struct scan *scan, const struct record_options *options,
                        struct error *err)
{
    cleanup_buffer struct buffer deltas = {0};
    struct record_options noting = *options;
    noting.deltas = &deltas;
    int r = record_scan(&stage->trees[tree], scan, &noting, err);
    cleanup_history_writer struct history_writer writer = {.fd = -1};
    if (deltas.size > 0 && open_writer(stage, true, &writer))
        history_add_deltas(&writer, tree, &deltas);
    return r;
}

void history_note_merge(struct stage *stage, const struct tree *tree, const struct item *item,
                        const struct buffer *merged, const struct buffer *new_base)
{
    cleanup_history_writer struct history_writer writer;
    struct wanted_contents wanted = {0};
    if (!open_writer(stage, false, &writer))
        return;
    struct entry base = entry_of_base(item->entry);
    contents_want(&wanted, tree, item->path, item->entry);
    contents_want(&wanted, tree, item->path, &base);
    contents_keep(&wanted, &(struct history){0}, NULL, LIMIT_STEP_BYTES, &writer);
    history_add_content(&writer, &(struct node){S_IFREG, NODE_DIGEST}, 0, merged);
    history_add_content(&writer, &(struct node){S_IFREG, NODE_DIGEST}, 0, new_base);
}

/* Wants what each path held before the deltas [first, end), and after them. With `out`, joins each path's deltas there.
 */
static void want_ends(const struct tree *tree, const struct history *history, size_t first, size_t end,
                      struct wanted_contents *wanted, struct buffer *out)
{
    size_t count = 0;
    cleanup_free size_t *sorted = history_sort_deltas(history, tree->role, first, end, &count);
    for (size_t i = 0, last; i < count; i = last + 1) {
        struct delta delta = history_delta(history, sorted[i]);
        for (last = i; last + 1 < count && strcmp(history->deltas.items[sorted[last + 1]].path, delta.path) == 0;)
            last++;
        delta.after = history_delta(history, sorted[last]).after;
        contents_want(wanted, tree, delta.path, &delta.before);
        contents_want(wanted, tree, delta.path, &delta.after);
        if (out)
            delta_put(out, tree, &delta);
    }
}

static void keep_contents(struct stage *stage, struct history_writer *writer, int64_t known_from)
{
    if (writer->head.unkept_bytes > 0) {
        cleanup_history struct history unkept = {0};
        cleanup_history struct history known = {0};
        struct wanted_contents wanted = {0};
        writer->has_failed |=
            !history_read(writer, writer->head.kept_until, &unkept) || !history_read(writer, known_from, &known);
        for (size_t i = 0; i < stage->tree_count; i++)
            want_ends(&stage->trees[i], &unkept, 0, unkept.deltas.count, &wanted, NULL);
        contents_keep(&wanted, &known, NULL, LIMIT_STEP_BYTES, writer);
    }
    writer->head.kept_until = writer->head.size + (int64_t)writer->frames.size;
    writer->head.unkept_bytes = 0;
}

static int64_t limit_of_steps(void)
{
    return test_hook("HISTORY_STEPS") ? strtoll(test_hook("HISTORY_STEPS"), NULL, 10) : LIMIT_HISTORY_STEPS;
}

static void copy_deltas(const struct stage *stage, const struct history *history, size_t first, size_t end,
                        struct wanted_contents *wanted, struct history_writer *to)
{
    for (size_t tree = 0; tree < stage->tree_count; tree++) {
        cleanup_buffer struct buffer deltas = {0};
        for (size_t i = first; i < end; i++) {
            struct delta delta = history_delta(history, i);
            struct entry base = entry_of_base(&delta.before);
            if (history->deltas.items[i].tree != tree)
                continue;
            delta_put(&deltas, &stage->trees[tree], &delta);
            const struct entry *versions[] = {&delta.before, &delta.after, &base};
            for (size_t n = 0; n < ARRAY_SIZE(versions); n++)
                if (history_find_content(history, versions[n]))
                    contents_want(wanted, &stage->trees[tree], delta.path, versions[n]);
        }
        if (deltas.size > 0)
            history_add_deltas(to, tree, &deltas);
    }
}

static bool is_open_run(const struct run_log *run_log, int64_t cursor)
{
    for (int64_t i = 0; i < run_log->run_count; i++)
        if (run_log->runs[i] == cursor)
            return true;
    return false;
}

/* Writes the history anew, with its first `merged` steps as one. */
static void copy_history(const struct stage *stage, const struct history *history, size_t merged,
                         struct history_writer *to)
{
    const struct history_step *steps = history->steps.items;
    struct wanted_contents wanted = {0};
    for (size_t tree = 0; tree < stage->tree_count; tree++) {
        cleanup_buffer struct buffer deltas = {0};
        want_ends(&stage->trees[tree], history, 0, steps[merged - 1].end, &wanted, &deltas);
        history_add_deltas(to, tree, &deltas);
    }
    contents_keep(&wanted, &(struct history){0}, history, LIMIT_STEP_BYTES, to);
    history_add_step(to, (struct history_step){steps[merged - 1].number, HISTORY_MERGED, steps[merged - 1].at_ms});

    for (size_t i = merged; i < history->steps.count; i++) {
        const struct history_step *step = &steps[i];
        copy_deltas(stage, history, steps[i - 1].end, step->end, &wanted, to);
        if (step->cursor && step->command)
            history_add_label(to, &(struct history_label){step->cursor, step->kind, step->run, step->command});
        history_add_step(to, *step);
    }
    contents_keep(&wanted, &(struct history){0}, history, LIMIT_HISTORY_BYTES, to);
    for (size_t i = 0; i < history->labels.count; i++)
        if (is_open_run(&stage->run_log, history->labels.items[i].cursor))
            history_add_label(to, &history->labels.items[i]);
}

/* No delta may be waiting for its step or its content. */
static void merge_oldest(const struct stage *stage, struct history_writer *writer)
{
    if (writer->head.steps < 2 * limit_of_steps() && writer->head.size < 2 * LIMIT_HISTORY_BYTES)
        return;
    cleanup_history struct history history = {0};
    size_t merged = history_read(writer, 0, &history) && history.steps.count > 0;
    while (merged > 0 && merged < history.steps.count &&
           ((int64_t)(history.steps.count - merged) > limit_of_steps() ||
            history.valid_size - history.steps.items[merged - 1].offset > LIMIT_HISTORY_BYTES))
        merged++;

    struct history_writer next;
    (void)unlinkat(stage->dir_fd, NEXT_HISTORY_FILE, 0);
    bool is_open = history_writer_open(stage->dir_fd, NEXT_HISTORY_FILE, merged > 0, &next);
    if (is_open)
        copy_history(stage, &history, merged, &next);
    history_writer_flush(&next);
    next.head.kept_until = next.head.size;
    next.head.unkept_bytes = 0;
    history_writer_close(&next);
    writer->has_failed =
        !is_open || next.has_failed || renameat(stage->dir_fd, NEXT_HISTORY_FILE, stage->dir_fd, HISTORY_FILE) < 0;
    history_writer_close(writer);
    open_writer(stage, false, writer);
}

/* Makes all ready for commands to write again. */
static void settle(struct stage *stage, struct history_writer *writer)
{
    keep_contents(stage, writer, writer->head.kept_until);
    merge_oldest(stage, writer);
}

/* Events do not say who wrote, so the newest of the runs in progress is taken for the writer. */
static void close_burst(const struct stage *stage, struct history_writer *writer, int64_t bystander)
{
    int64_t cursor = 0;
    for (int64_t i = 0; i < stage->run_log.run_count; i++)
        cursor = stage->run_log.runs[i] == bystander ? cursor : stage->run_log.runs[i];
    if (writer->head.open_since_ms > 0)
        history_add_step(writer, (struct history_step){.cursor = cursor});
}

static void add_label(struct history_writer *writer, int64_t cursor, const struct run_label *label)
{
    history_add_label(writer, &(struct history_label){cursor, label->run ? HISTORY_RUN : HISTORY_FILE_CALL, label->run,
                                                      label->command});
}

void history_begin_run(struct stage *stage, int64_t cursor, const struct run_label *label)
{
    cleanup_history_writer struct history_writer writer;
    if (!open_writer(stage, label->command && !label->is_one_shot, &writer))
        return;
    close_burst(stage, &writer, 0);
    settle(stage, &writer);
    if (label->command)
        add_label(&writer, cursor, label);
}

void history_end_run(struct stage *stage, int64_t cursor, const struct run_label *label, bool last)
{
    cleanup_history_writer struct history_writer writer;
    if (!open_writer(stage, false, &writer))
        return;
    if (label->is_one_shot)
        add_label(&writer, cursor, label);
    /* One whose bursts were steps needs no further one for nothing. */
    if (label->command && (writer.head.open_since_ms > 0 || writer.head.last_cursor != cursor))
        history_add_step(&writer, (struct history_step){.cursor = cursor});
    else
        close_burst(stage, &writer, last ? 0 : cursor);
    if (!last || (!label->is_one_shot && writer.head.unkept_bytes <= PROMPT_DELTA_BYTES))
        settle(stage, &writer);
}

int64_t history_end_burst(struct stage *stage, bool at_once)
{
    cleanup_history_writer struct history_writer writer;
    if (!open_writer(stage, false, &writer) || writer.head.open_since_ms == 0)
        return NEVER;
    int64_t due_ms = MIN(writer.head.open_latest_ms + BURST_PAUSE_MS, writer.head.open_since_ms + LONGEST_BURST_MS);
    int64_t wait_ms = due_ms - realtime_ms();
    if (!at_once && wait_ms > 0 && wait_ms <= BURST_PAUSE_MS)
        return wait_ms;
    close_burst(stage, &writer, 0);
    settle(stage, &writer);
    return NEVER;
}

void history_repair(struct stage *stage)
{
    cleanup_history_writer struct history_writer writer;
    cleanup_history struct history history = {0};
    if (!open_writer(stage, false, &writer))
        return;
    (void)history_read(&writer, 0, &history);
    /* If all changes had reached the disk, so had their deltas, and only steps without any are lost. */
    writer.has_failed = stage->run_log.unsynced;
    writer.head.size = (int64_t)history.valid_size;
    writer.head.kept_until = MIN(writer.head.kept_until, writer.head.size);
}

void history_begin_edit(struct stage *stage, struct history_edit *edit)
{
    cleanup_history_writer struct history_writer writer;
    cleanup_history struct history known = {0};
    struct wanted_contents wanted = {0};
    bool is_open = open_writer(stage, true, &writer);
    for (size_t i = 0; i < stage->tree_count; i++) {
        edit->before[i] = xcalloc(edit->paths[i].count + 1, sizeof(struct entry));
        for (size_t n = 0; n < edit->paths[i].count; n++) {
            const char *path = edit->paths[i].items[n];
            const struct entry *entry = tree_find(&stage->trees[i], 0, path).entry;
            if (!is_open || !entry || !entry_is_kept(entry))
                continue;
            struct entry base = entry_of_base(entry);
            edit->before[i][n] = *entry;
            contents_want(&wanted, &stage->trees[i], path, entry);
            if (entry->saved_at != NOT_SAVED)
                contents_want(&wanted, &stage->trees[i], path, &base);
        }
    }
    if (!is_open)
        return;
    close_burst(stage, &writer, 0);
    keep_contents(stage, &writer, 0);
    writer.has_failed |= !history_read(&writer, 0, &known);
    contents_keep(&wanted, &known, NULL, LIMIT_STEP_BYTES, &writer);
}

int64_t history_end_edit(struct stage *stage, const struct history_edit *edit, enum history_kind kind,
                         const char *subject)
{
    cleanup_history_writer struct history_writer writer;
    if (!open_writer(stage, false, &writer))
        return 0;
    bool has_changed = false;
    for (size_t i = 0; i < stage->tree_count; i++) {
        cleanup_buffer struct buffer deltas = {0};
        for (size_t n = 0; n < edit->paths[i].count; n++) {
            const char *path = edit->paths[i].items[n];
            const struct entry *before = &edit->before[i][n];
            const struct entry *after = tree_find(&stage->trees[i], 0, path).entry;
            struct delta delta =
                delta_of(path, entry_is_kept(before) ? before : NULL, after && entry_is_kept(after) ? after : NULL);
            delta_put(&deltas, &stage->trees[i], &delta);
        }
        has_changed |= deltas.size > 0;
        if (deltas.size > 0)
            history_add_deltas(&writer, i, &deltas);
    }
    if (!has_changed)
        return 0;
    history_add_step(&writer, (struct history_step){.kind = kind, .command = subject});
    keep_contents(stage, &writer, 0);
    merge_oldest(stage, &writer);
    return writer.head.last_number;
}

void history_edit_free(struct history_edit *edit)
{
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++) {
        strv_free(&edit->paths[i]);
        free(edit->before[i]);
    }
}
