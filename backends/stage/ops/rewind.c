#include "backends/stage/ops/rewind.h"

#include <fcntl.h>

#include "backends/modes/copy/tree_copy.h"
#include "backends/stage/loose.h"
#include "backends/stage/ops/runs.h"
#include "backends/stage/stack.h"
#include "protocol/base/alloc.h"

int rewind_open(const struct stage_spec *spec, const char *action, struct stage *stage, struct span *span,
                struct error *err)
{
    int r = stage_open_current(spec, stage, err) ?: stage_require_layers(stage, action, err);
    if (r < 0)
        return r;
    history_end_burst(stage, true);
    span_open(stage, span);
    return 0;
}

int rewind_check_unkept(struct report *report, const char *done, bool force, struct error *err)
{
    if (report->paths.count == 0)
        return 0;
    if (force) {
        for (size_t i = 0; i < MIN(report->paths.count, LIMIT_PATHS_LISTED); i++)
            strv_take(&report->warnings,
                      xasprintf("%s was left as it is: the history has not kept it", report->paths.items[i]));
        return 0;
    }
    cleanup_free char *named = report_name_paths(&report->paths);
    error_raise(err, ERROR_LIMIT_EXCEEDED,
                "nothing was %s: the history has not kept %s; it keeps files of up to %ld MiB, and %ld MiB for a step",
                done, named, LIMIT_STEP_FILE_BYTES >> 20, LIMIT_STEP_BYTES >> 20);
    return error_hint(
        err, "--force (force) leaves those files as they are and does the rest; a checkpoint keeps files of any size");
}

static int restore(struct edit *edit, const struct span *span, size_t tree, const struct span_delta *delta,
                   struct strv *unkept, struct error *err)
{
    const struct tree *present = &edit->stage->trees[tree];
    const char *path = delta->delta.path;
    const struct entry *wanted = &delta->delta.before;
    const struct entry *now = tree_find(present, 0, path).entry;
    if (mask_set_find(&present->masks, path) || entry_same_work(wanted, now))
        return 0;
    if (!entry_is_kept(wanted)) {
        if (now && entry_is_kept(now))
            edit_drop(edit, tree, path);
        return 0;
    }

    cleanup_buffer struct buffer content = {0};
    cleanup_new_version struct new_version version = {*wanted, node_has_content(&wanted->staged) ? &content : NULL, -1};
    if (version.content && span_read(span, tree, delta, true, LIMIT_OBJECT_BYTES, &content) < 0) {
        strv_take(unkept, tree_shown_path(present, path));
        return 0;
    }
    struct entry base = entry_of_base(wanted);
    version.has_base = wanted->saved_at != NOT_SAVED &&
                       content_read(&span->history, present, path, &base, LIMIT_GIT_BASE_BYTES, &version.base) == 0;
    version.entry.staged.mtime_ns = realtime_ns();
    return edit_put(edit, tree, path, &version, err);
}

static int edit_back_to_end_of(struct edit *edit, struct span *span, struct step_range range, struct strv *unkept,
                               struct error *err)
{
    int r = 0;
    span_set_since(span, range);
    for (size_t tree = 0; tree < edit->stage->tree_count; tree++)
        for (size_t i = 0; r == 0 && i < span->deltas[tree].count; i++)
            r = restore(edit, span, tree, &span->deltas[tree].items[i], unkept, err);
    return r;
}

/* Fills the edit with what leads from the present back to the state after the named steps. */
static int edit_back_to(struct edit *edit, struct span *span, const char *name, struct strv *unkept, struct error *err)
{
    struct step_range range;
    int r = span_find_steps(span, name, &range, err);
    return r < 0 ? r : edit_back_to_end_of(edit, span, range, unkept, err);
}

static int edit_back_before(struct edit *edit, struct span *span, const struct fork_point *point, struct error *err)
{
    struct step_range range;
    if (span_find_steps(span, point->name, &range, &(struct error){0}) < 0) {
        strv_add(point->warnings, "the workspace's history lacks this run, so its files were taken as they are now");
        return 0;
    }
    cleanup_strv struct strv unkept = {0};
    int r = edit_back_to_end_of(edit, span, (struct step_range){.end = range.first}, &unkept, err);
    if (unkept.count > 0) {
        cleanup_free char *named = report_name_paths(&unkept);
        strv_take(point->warnings, xasprintf("the history has not kept %s from before this run", named));
    }
    return r;
}

static int roll_back_to_checkpoint(struct stage *stage, struct span *span, const struct checkpoint *checkpoint,
                                   struct report *out, struct error *err)
{
    cleanup_history_edit struct history_edit step = {0};
    int r = span_set_points(span, (struct point_name){0}, (struct point_name){checkpoint->name}, err);
    for (size_t tree = 0; tree < stage->tree_count; tree++)
        for (size_t i = 0; i < span->deltas[tree].count; i++)
            strv_add(&step.paths[tree], span->deltas[tree].items[i].delta.path);
    return r < 0 ? r : stage_switch(stage, checkpoint, &step, HISTORY_ROLLBACK, checkpoint->name, out, err);
}

int rewind_roll_back(const struct stage_spec *spec, const char *point, bool force, struct report *out,
                     struct error *err)
{
    cleanup_stage struct stage stage = {0};
    cleanup_span struct span span = {0};
    cleanup_edit struct edit edit = {&stage};
    int r = rewind_open(spec, "roll back", &stage, &span, err);
    if (r < 0)
        return r;
    const struct checkpoint *checkpoint = state_find_checkpoint(&stage.state, point);
    if (checkpoint)
        return roll_back_to_checkpoint(&stage, &span, checkpoint, out, err);
    r = edit_back_to(&edit, &span, point, &out->paths, err) ?: rewind_check_unkept(out, "rolled back", force, err);
    return r < 0 ? r : edit_commit(&edit, HISTORY_ROLLBACK, point, out, err);
}

static int copy_home(const struct stage *stage, const char *id, struct error *err)
{
    static const char *const directories[] = {"home", "tmp", "var-tmp", "home.elsewhere"};
    for (size_t i = 0; i < ARRAY_SIZE(directories); i++) {
        cleanup_free char *from = path_join(stage->spec.id, directories[i]);
        cleanup_free char *to = path_join(id, directories[i]);
        cleanup_fd int from_fd = open_owned(stage->spec.store_fd, from, O_RDONLY | O_DIRECTORY);
        /* The last exists only once a run has borrowed a directory outside the home. */
        if (from_fd == -ENOENT)
            continue;
        mkdirat(stage->spec.store_fd, to, 0700);
        cleanup_fd int to_fd = open_beneath(stage->spec.store_fd, to, O_RDONLY | O_DIRECTORY, 0);
        int r = from_fd < 0 || to_fd < 0
                    ? error_set(err, MIN(from_fd, to_fd), "cannot open the workspace's %s", directories[i])
                    : tree_copy(from_fd, to_fd, &(struct tree_copy_options){.is_layer = true}, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Under live processes the captured layers are loose. The child rewrites those, and saving the parent removes them. */
static int fork_from_history(struct stage *stage, struct span *span, const char *id, const struct fork_point *point,
                             struct error *err)
{
    CLEANUP(checkpoint_free) struct checkpoint present = {0};
    CLEANUP(checkpoint_free) struct checkpoint wanted = {0};
    cleanup_edit struct edit edit = {stage};
    cleanup_report struct report report = {0};
    int r = stack_capture(stage, &present, err);
    if (r == 0 && !stage->spec.is_live)
        r = stage_save(stage, err);
    if (r == 0 && point->is_before)
        r = edit_back_before(&edit, span, point, err);
    else if (r == 0 && point->name)
        r = edit_back_to(&edit, span, point->name, &report.paths, err)
                ?: rewind_check_unkept(&report, "forked", false, err);
    if (report.paths.count > 0)
        error_hint(err, "fork from a checkpoint, which keeps files of any size");
    if (r == 0)
        r = edit_finish(&edit, &present, &wanted, err) ?: stack_fork(stage, id, &wanted, err);
    if (stage->spec.is_live)
        (void)stage_save(stage, NULL);
    return r;
}

int rewind_fork(const struct stage_spec *spec, const char *id, const struct fork_point *point, bool keeps_home,
                struct error *err)
{
    cleanup_stage struct stage stage = {0};
    cleanup_span struct span span = {0};
    int r = stage_open_current(spec, &stage, err) ?: stage_require_layers(&stage, "fork", err);
    stage.state.shared = true;
    if (r < 0 || (r = stage_save(&stage, err)) < 0)
        return r;
    const struct checkpoint *checkpoint =
        point->name && !point->is_before ? state_find_checkpoint(&stage.state, point->name) : NULL;
    if (point->name && !checkpoint)
        span_open(&stage, &span);
    r = checkpoint ? stack_fork(&stage, id, checkpoint, err) : fork_from_history(&stage, &span, id, point, err);
    return r == 0 && keeps_home ? copy_home(&stage, id, err) : r;
}
