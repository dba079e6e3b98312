/* Takes one step back. For each path that it changed, the way from its result to what it found is merged into what the
 * workspace has now. Runs as the caller. */
#include "backends/stage/ops/rewind.h"
#include "protocol/base/alloc.h"

/* One tree's part. */
struct reverting {
    struct edit *edit;
    const struct span *span;
    const struct tree *tree;
    const struct span_deltas *deltas;
    mode_t *modes; /* for each delta, what its path ends up as, once that is decided */
    bool keeps_objects;
    struct report *report;
};

/* An entry for what commands see at the path. */
static struct entry present_at(const struct tree *tree, const char *path)
{
    struct item item = tree_find(tree, 0, path);
    bool is_own = item.entry && entry_is_kept(item.entry);
    struct node origin = is_own ? (struct node){0} : node_at(tree->origin_fd, path);
    origin.flags |= tree_node_flags(tree, path, &origin);
    return is_own ? *item.entry : (struct entry){origin, origin, .saved_at = NOT_SAVED};
}

/* Whether the path holds one side of the delta. A large step was recorded without reading its files. */
static bool present_holds(const struct reverting *reverting, const struct span_delta *delta, bool is_before,
                          struct entry *present)
{
    const struct tree *tree = reverting->tree;
    const char *path = delta->delta.path;
    struct entry version = is_before ? delta->delta.before : delta->delta.after;
    if (entries_hold_the_same(present, &version) || !node_has_content(&version.staged) ||
        !node_may_equal(&present->staged, &version.staged))
        return entries_hold_the_same(present, &version);

    cleanup_buffer struct buffer content = {0};
    if (!(version.staged.flags & NODE_DIGEST) &&
        span_read(reverting->span, tree->role, delta, is_before, LIMIT_STEP_FILE_BYTES, &content) == 0)
        node_digest_content(&version.staged, &content);
    bool is_own = entry_is_kept(present);
    (void)node_digest_at(is_own ? layer_files(tree_find(tree, 0, path).layer) : tree->origin_fd, path, &present->staged,
                         is_own || tree->is_snapshot);
    return entries_hold_the_same(present, &version);
}

static int conflict(struct reverting *reverting, const char *path, const char *reason)
{
    conflict_list_add(&reverting->report->conflicts, reverting->tree, path, reason, LIMIT_PATHS_IN_ERROR);
    return 0;
}

static int unkept(struct reverting *reverting, const char *path)
{
    strv_take(&reverting->report->paths, tree_shown_path(reverting->tree, path));
    return 0;
}

/* What lies beneath a directory is decided before it. */
static mode_t final_mode(const struct reverting *reverting, const char *path)
{
    const struct span_deltas *deltas = reverting->deltas;
    const struct span_delta *delta = path_table_find(deltas->items, deltas->count, sizeof(*delta), path);
    return delta ? reverting->modes[delta - deltas->items] : present_at(reverting->tree, path).staged.mode;
}

static bool ends_up_empty(const struct reverting *reverting, const char *directory)
{
    cleanup_strv struct strv names = {0};
    cleanup_strv struct strv paths = {0};
    (void)directory_list(reverting->tree->origin_fd, directory, &names);
    STRV_EACH (name, &names)
        strv_take(&paths, path_join(directory, name));
    tree_list_beneath(reverting->tree, reverting->tree->layer_count, directory, &paths);
    STRV_EACH (path, &paths)
        if (final_mode(reverting, path) != 0)
            return false;
    return true;
}

static bool has_file_above(const struct reverting *reverting, const char *path)
{
    cleanup_free char *above = xmemdup(path, path_parent_length(path));
    for (; above[0]; above[path_parent_length(above)] = '\0') {
        const struct span_delta *delta =
            path_table_find(reverting->deltas->items, reverting->deltas->count, sizeof(*delta), above);
        mode_t mode = present_at(reverting->tree, above).staged.mode;
        if (mode != 0 && !S_ISDIR(mode) && !(delta && S_ISDIR(delta->delta.before.staged.mode)))
            return true;
    }
    return false;
}

static int put(struct reverting *reverting, size_t position, const struct entry *present, mode_t mode,
               const struct buffer *content, struct error *err)
{
    const struct tree *tree = reverting->tree;
    const char *path = reverting->deltas->items[position].delta.path;
    const struct node staged = {mode, .mtime_ns = mode ? realtime_ns() : 0};
    cleanup_new_version struct new_version version = {
        {staged, present->base, 0, present->since_ns, .flags = present->flags}, content, -1};
    version.entry.staged.flags = tree_node_flags(tree, path, &staged);
    struct entry base = entry_of_base(present);
    if (!entry_is_kept(present))
        new_version_base_on_host(&version, tree, path, true);
    else if (node_has_content(&base.staged))
        version.has_base =
            content_read(&reverting->span->history, tree, path, &base, LIMIT_MERGE_BYTES, &version.base) == 0;
    reverting->modes[position] = mode;
    return edit_put(reverting->edit, tree->role, path, &version, err);
}

/* The path is as the step left it. */
static int put_back(struct reverting *reverting, size_t position, const struct entry *present, struct error *err)
{
    const struct span_delta *delta = &reverting->deltas->items[position];
    const char *path = delta->delta.path;
    mode_t mode = delta->delta.before.staged.mode;
    if (S_ISDIR(present->staged.mode) && !S_ISDIR(mode) && !ends_up_empty(reverting, path))
        return mode == 0 ? 0 : conflict(reverting, path, "later work lies in this directory");
    if (mode != 0 && has_file_above(reverting, path))
        return conflict(reverting, path, "later work has put a file in the place of its directory");

    struct entry base = entry_of_base(present);
    if (entry_is_change(present) && !(present->flags & ENTRY_RETAINED) &&
        entries_hold_the_same(&base, &delta->delta.before)) {
        reverting->modes[position] = mode;
        edit_drop(reverting->edit, reverting->tree->role, path);
        return 0;
    }
    cleanup_buffer struct buffer content = {0};
    bool has_content = node_has_content(&delta->delta.before.staged);
    if (has_content && span_read(reverting->span, reverting->tree->role, delta, true, LIMIT_OBJECT_BYTES, &content) < 0)
        return unkept(reverting, path);
    return put(reverting, position, present, mode, has_content ? &content : NULL, err);
}

/* A mode is merged like a line. */
static int merge_back(struct reverting *reverting, size_t position, const struct entry *present, struct error *err)
{
    const struct span_delta *delta = &reverting->deltas->items[position];
    const struct tree *tree = reverting->tree;
    const char *path = delta->delta.path;
    cleanup_buffer struct buffer before = {0};
    cleanup_buffer struct buffer after = {0};
    cleanup_buffer struct buffer now = {0};
    cleanup_buffer struct buffer merged = {0};
    if (span_read(reverting->span, tree->role, delta, true, LIMIT_MERGE_BYTES, &before) < 0 ||
        span_read(reverting->span, tree->role, delta, false, LIMIT_MERGE_BYTES, &after) < 0 ||
        content_read(NULL, tree, path, present, LIMIT_MERGE_BYTES, &now) < 0)
        return unkept(reverting, path);

    const struct buffer *result = buffer_equal(&before, &after) ? &now : buffer_equal(&after, &now) ? &before : &merged;
    bool are_texts =
        content_is_text(&before) && content_is_text(&after) && content_is_text(&now) && !tree_git_path(tree, path);
    if (result == &merged && !(are_texts && text_merge_closely(&after, &now, &before, &merged)))
        return conflict(reverting, path,
                        are_texts ? "later work has changed the same lines" : "later work has changed it too");
    mode_t mode =
        present->staged.mode == delta->delta.after.staged.mode ? delta->delta.before.staged.mode : present->staged.mode;
    return put(reverting, position, present, mode, result, err);
}

static int revert_path(struct reverting *reverting, size_t position, struct error *err)
{
    const struct tree *tree = reverting->tree;
    const struct span_delta *joined = &reverting->deltas->items[position];
    const struct delta *delta = &joined->delta;
    const char *inner = tree_git_path(tree, delta->path);
    struct entry present = present_at(tree, delta->path);
    reverting->modes[position] = present.staged.mode;
    if (mask_set_find(&tree->masks, delta->path) || entries_hold_the_same(&delta->before, &delta->after) ||
        present_holds(reverting, joined, true, &present) ||
        (reverting->keeps_objects && git_is_object(inner) && node_exists(&present.staged)))
        return 0;
    if (joined->is_mixed)
        return conflict(reverting, delta->path, "something else changed it between two of the run's writes");
    if (present_holds(reverting, joined, false, &present))
        return put_back(reverting, position, &present, err);

    bool keeps_type =
        node_same_type(&present.staged, &delta->before.staged) && node_same_type(&present.staged, &delta->after.staged);
    /* A directory whose mode later work has set stays as it is. */
    if (git_is_expendable(inner) || (S_ISDIR(present.staged.mode) && !node_has_content(&delta->before.staged)))
        return 0;
    if (keeps_type && S_ISREG(present.staged.mode))
        return merge_back(reverting, position, &present, err);
    return conflict(reverting, delta->path,
                    node_exists(&present.staged) ? "later work has changed it too" : "later work has deleted it");
}

/* A later commit may need the objects that this step made. */
static bool git_was_used_later(const struct span *span, struct step_range range)
{
    const struct history *history = &span->history;
    for (size_t i = history->steps.items[range.end - 1].end; i < history->deltas.count; i++)
        if (tree_git_path(&span->stage->trees[MIN(history->deltas.items[i].tree, span->stage->tree_count - 1)],
                          history->deltas.items[i].path))
            return true;
    return false;
}

static int revert_tree(struct reverting *reverting, struct error *err)
{
    const struct span_deltas *deltas = reverting->deltas;
    cleanup_free mode_t *modes = xcalloc(deltas->count + 1, sizeof(*modes));
    reverting->modes = modes;
    /* The host's commits may need those that were applied. */
    for (size_t i = 0; i < deltas->count; i++)
        reverting->keeps_objects |= git_is_object(tree_git_path(reverting->tree, deltas->items[i].delta.path)) &&
                                    !node_exists(&deltas->items[i].delta.before.staged) &&
                                    S_ISREG(node_at(reverting->tree->host_fd, deltas->items[i].delta.path).mode);
    int r = 0;
    for (size_t i = deltas->count; r == 0 && i-- > 0;)
        r = revert_path(reverting, i, err);
    return r;
}

int rewind_revert(const struct stage_spec *spec, const char *name, bool force, struct report *out, struct error *err)
{
    cleanup_stage struct stage stage = {0};
    cleanup_span struct span span = {0};
    cleanup_edit struct edit edit = {&stage};
    struct step_range range = {0};
    int r = rewind_open(spec, "revert a step", &stage, &span, err) ?: span_find_steps(&span, name, &range, err);
    if (r < 0)
        return r;
    if (span.history.steps.items[range.first].kind == HISTORY_MERGED) {
        error_raise(err, ERROR_LIMIT_EXCEEDED, "nothing was reverted: %s stands for all the oldest steps", name);
        return error_hint(err, "'sbxctl discard PATH' takes a file back to the host's version");
    }
    span_set_steps(&span, range);
    for (size_t i = 0; r == 0 && i < stage.tree_count; i++)
        r = revert_tree(&(struct reverting){&edit, &span, &stage.trees[i], &span.deltas[i], NULL,
                                            git_was_used_later(&span, range), out},
                        err);
    if (r < 0)
        return r;
    if (out->conflicts.total > 0) {
        strv_free(&out->paths);
        report_refuse_conflicts(out, "reverted", err);
        return error_hint(
            err, "'sbxctl history PATH' shows the later steps: revert those first, or roll back to before this one");
    }
    r = rewind_check_unkept(out, "reverted", force, err) ?: edit_commit(&edit, HISTORY_REVERT, name, out, err);
    if (r < 0 || out->step == 0)
        return r;

    cleanup_span struct span done = {0};
    cleanup_change_list struct change_list changes = {0};
    span_open(&stage, &done);
    if (done.history.steps.count > 0)
        span_set_steps(&done, (struct step_range){done.history.steps.count - 1, done.history.steps.count});
    span_list(&done, &changes);
    out->summary = change_list_summary(&changes);
    return 0;
}
