#include "backends/stage/ops/span.h"

#include <inttypes.h>

#include "backends/stage/history.h"
#include "backends/stage/loose.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

int span_read(const struct span *span, size_t tree, const struct span_delta *delta, bool is_before, size_t limit,
              struct buffer *out)
{
    if (is_before && delta->is_rebased) {
        buffer_append(out, buffer_string(&delta->rebased), delta->rebased.size);
        return 0;
    }
    const struct entry *entry = is_before ? &delta->delta.before : &delta->delta.after;
    int r = content_read(&span->history, &span->stage->trees[tree], delta->delta.path, entry, limit, out);
    for (size_t end = 0; r == -ENODATA && end < ARRAY_SIZE(span->ends); end++)
        if (span->ends[end][tree].layer_count > 0)
            r = content_read(NULL, &span->ends[end][tree], delta->delta.path, entry, limit, out);
    return r;
}

static int read_listed(const struct tree_contents *contents, const struct tree *tree, const char *path, bool is_base,
                       size_t limit, struct buffer *out)
{
    const struct span *span = (const struct span *)contents;
    const struct span_deltas *deltas = &span->deltas[tree->role];
    const struct span_delta *delta = path_table_find(deltas->items, deltas->count, sizeof(*delta), path);
    return delta ? span_read(span, tree->role, delta, is_base, limit, out) : -ENOENT;
}

void span_open(const struct stage *stage, struct span *out)
{
    *out = (struct span){{read_listed}, stage};
    history_load(stage, &out->history);
}

static void deltas_free(struct span_deltas *deltas)
{
    for (size_t i = 0; i < deltas->count; i++)
        buffer_free(&deltas->items[i].rebased);
    free(deltas->items);
    *deltas = (struct span_deltas){0};
}

void span_clear(struct span *span)
{
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++) {
        deltas_free(&span->deltas[i]);
        tree_close_layers(&span->trees[i]);
        for (size_t end = 0; end < ARRAY_SIZE(span->ends); end++)
            tree_close_layers(&span->ends[end][i]);
    }
}

void span_close(struct span *span)
{
    span_clear(span);
    history_free(&span->history);
}

static int refuse_name(const struct history *history, const char *name, struct error *err)
{
    if (string_equal(name, LAST_RUN))
        error_raise(err, ERROR_NOT_FOUND, "the workspace's history has no run");
    else
        error_raise(err, ERROR_NOT_FOUND, "the workspace has no checkpoint, step or run called %.200s", name);
    bool has_merged = history->steps.count > 0 && history->steps.items[0].kind == HISTORY_MERGED;
    return error_hint(err, "'sbxctl history' lists its steps%s, and 'sbxctl status' its checkpoints",
                      has_merged ? ", of which the oldest have merged into one" : "");
}

int span_find_steps(const struct span *span, const char *name, struct step_range *ret, struct error *err)
{
    const struct history *history = &span->history;
    const struct history_step *steps = history->steps.items;
    *ret = (struct step_range){0};
    for (size_t i = 0; i < history->steps.count; i++) {
        cleanup_free char *id = xasprintf(STEP_PREFIX "%" PRId64, steps[i].number);
        if (string_equal(id, name)) {
            *ret = (struct step_range){i, i + 1};
            return 0;
        }
        /* A cursor is the time at which its run began. */
        if (steps[i].run && (string_equal(name, steps[i].run) || string_equal(name, LAST_RUN)) &&
            steps[i].cursor >= ret->cursor)
            *ret = (struct step_range){steps[i].cursor == ret->cursor ? ret->first : i, i + 1, steps[i].cursor};
    }
    return ret->end > 0 ? 0 : refuse_name(history, name, err);
}

static size_t position_after(const struct history *history, size_t steps)
{
    return steps > 0 ? history->steps.items[steps - 1].end : 0;
}

static bool read_text(const struct span *span, size_t tree, const struct span_delta *delta, bool is_before,
                      struct buffer *out)
{
    return S_ISREG((is_before ? &delta->delta.before : &delta->delta.after)->staged.mode) &&
           span_read(span, tree, delta, is_before, LIMIT_MERGE_BYTES, out) == 0 && content_is_text(out);
}

static void rebase(const struct span *span, size_t tree, struct span_delta *joined, const struct delta *next)
{
    cleanup_buffer struct buffer before = {0};
    cleanup_buffer struct buffer after = {0};
    cleanup_buffer struct buffer others = {0};
    cleanup_buffer struct buffer merged = {0};
    if (!read_text(span, tree, joined, true, &before) || !read_text(span, tree, joined, false, &after) ||
        !read_text(span, tree, &(struct span_delta){*next}, true, &others) ||
        !text_merge_closely(&after, &before, &others, &merged)) {
        joined->is_mixed = true;
        return;
    }
    buffer_free(&joined->rebased);
    buffer_append(&joined->rebased, buffer_string(&merged), merged.size);
    joined->is_rebased = true;
    joined->delta.before.staged.size = (int64_t)merged.size;
    node_digest_content(&joined->delta.before.staged, &merged);
}

/* Joins each path's deltas among the positions [first, end). `is_wanted` may be NULL, and counts from `first`. */
static void join_deltas(const struct span *span, size_t tree, size_t first, size_t end, const bool *is_wanted,
                        bool rebases, struct span_deltas *out)
{
    size_t count = 0;
    cleanup_free size_t *sorted = history_sort_deltas(&span->history, tree, first, end, &count);
    struct span_delta *joined = NULL;
    for (size_t i = 0; i < count; i++) {
        if (is_wanted && !is_wanted[sorted[i] - first])
            continue;
        struct delta delta = history_delta(&span->history, sorted[i]);
        if (!joined || strcmp(joined->delta.path, delta.path) != 0) {
            joined = ARRAY_APPEND(out, (struct span_delta){delta});
            continue;
        }
        if (rebases && !entries_hold_the_same(&joined->delta.after, &delta.before))
            rebase(span, tree, joined, &delta);
        joined->delta.after = delta.after;
    }
}

void span_set_steps(struct span *span, struct step_range range)
{
    const struct history *history = &span->history;
    size_t first = position_after(history, range.first);
    size_t end = position_after(history, range.end);
    cleanup_free bool *is_wanted = xcalloc(end - first + 1, sizeof(bool));
    for (size_t step = range.first; step < range.end; step++)
        for (size_t i = position_after(history, step); i < position_after(history, step + 1); i++)
            is_wanted[i - first] = !range.cursor || history->steps.items[step].cursor == range.cursor;
    for (size_t i = 0; i < span->stage->tree_count; i++)
        join_deltas(span, i, first, end, is_wanted, true, &span->deltas[i]);
}

void span_set_since(struct span *span, struct step_range range)
{
    for (size_t i = 0; i < span->stage->tree_count; i++)
        join_deltas(span, i, position_after(&span->history, range.end), span->history.deltas.count, NULL, false,
                    &span->deltas[i]);
}

/* A state: some layers, less the history's deltas from a position on. */
struct point {
    const struct tree *trees;
    size_t position;
};

static int open_end(struct span *span, size_t end, const struct strv *layers, struct point *ret, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < span->stage->tree_count; i++)
        r = loose_open_tree(span->stage, i, &layers[i], &span->ends[end][i], err);
    ret->trees = span->ends[end];
    return r;
}

/* Another workspace is read without its lock: a file that it replaces meanwhile is not found. */
static int find_point(struct span *span, size_t end, struct point_name name, struct point *ret, struct error *err)
{
    const struct stage *stage = span->stage;
    *ret = (struct point){stage->trees, span->history.deltas.count};
    const struct checkpoint *checkpoint = name.name ? state_find_checkpoint(&stage->state, name.name) : NULL;
    if (!name.name || checkpoint)
        return checkpoint ? open_end(span, end, checkpoint->layers, ret, err) : 0;

    struct step_range range;
    int r = span_find_steps(span, name.name, &range, err);
    if (r == 0)
        ret->position = position_after(&span->history, range.end);
    if (r == 0 || !name.workspace || string_equal(name.workspace, stage->spec.id))
        return name.workspace ? 0 : r;
    cleanup_free char *path = path_join(name.workspace, STATE_FILE);
    cleanup_state struct state other = {0};
    return state_read(stage_records_fd(&stage->spec), path, &other, err) ?: open_end(span, end, other.layers, ret, err);
}

static const struct entry *entry_at(const struct tree *tree, const struct span_deltas *later, const char *path)
{
    const struct span_delta *undone = path_table_find(later->items, later->count, sizeof(*undone), path);
    const struct entry *entry = undone ? &undone->delta.before : tree_find(tree, 0, path).entry;
    return entry && entry_is_kept(entry) && !(entry->flags & ENTRY_MASKED) ? entry : NULL;
}

static void compare_points(struct span *span, size_t tree, const struct point *points)
{
    struct span_deltas later[2] = {0};
    struct span_deltas paths = {0};
    for (size_t end = 0; end < 2; end++) {
        join_deltas(span, tree, points[end].position, span->history.deltas.count, NULL, false, &later[end]);
        for (size_t i = 0; i < later[end].count; i++)
            ARRAY_APPEND(&paths, (struct span_delta){{later[end].items[i].delta.path}});
        TREE_EACH (item, &points[end].trees[tree])
            ARRAY_APPEND(&paths, (struct span_delta){{item.path}});
    }
    path_table_sort(paths.items, paths.count, sizeof(*paths.items));
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i].delta.path;
        const struct entry *before = entry_at(&points[0].trees[tree], &later[0], path);
        const struct entry *after = entry_at(&points[1].trees[tree], &later[1], path);
        if ((before || after) && !entry_same_work(before, after) &&
            (i == 0 || strcmp(paths.items[i - 1].delta.path, path) != 0))
            ARRAY_APPEND(&span->deltas[tree], (struct span_delta){delta_of(path, before, after)});
    }
    deltas_free(&paths);
    deltas_free(&later[0]);
    deltas_free(&later[1]);
}

int span_set_points(struct span *span, struct point_name from, struct point_name to, struct error *err)
{
    struct point points[2];
    int r = find_point(span, 0, from, &points[0], err) ?: find_point(span, 1, to, &points[1], err);
    for (size_t i = 0; r == 0 && i < span->stage->tree_count; i++) {
        if (points[0].trees == points[1].trees && points[0].position <= points[1].position)
            join_deltas(span, i, points[0].position, points[1].position, NULL, true, &span->deltas[i]);
        else
            compare_points(span, i, points);
    }
    return r;
}

void span_list(struct span *span, struct change_list *out)
{
    for (size_t i = 0; i < span->stage->tree_count; i++) {
        cleanup_index_draft struct index_draft draft = {0};
        for (size_t n = 0; n < span->deltas[i].count; n++) {
            const struct delta *delta = &span->deltas[i].items[n].delta;
            bool differs =
                node_has_content(&delta->after.staged) && !entries_have_same_content(&delta->before, &delta->after);
            index_draft_add(&draft, delta->path,
                            &(struct entry){delta->after.staged, delta->before.staged, differs, .saved_at = NOT_SAVED});
        }
        struct tree *tree = &span->trees[i];
        *tree = span->stage->trees[i];
        tree->contents = &span->contents;
        tree->layers[0] = layer_in_memory(&draft, -1);
        tree->layer_count = 1;
        change_list_add_pending(out, tree);
    }
}
