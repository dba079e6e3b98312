#include "backends/stage/ops/transaction.h"

#include "backends/layers/changes/selection.h"
#include "backends/stage/history.h"
#include "backends/stage/live/keeper.h"
#include "backends/stage/ops/runs.h"
#include "backends/stage/run_log.h"
#include "backends/stage/snapshot.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define LIMIT_PATHS_IN_ERROR 50000
#define RESTLESS_PATIENCE_MS 2500
#define RESTLESS_PAUSE_US 50000

void transaction_report_free(struct transaction_report *report)
{
    strv_free(&report->merged);
    strv_free(&report->warnings);
    conflict_list_free(&report->conflicts);
    strv_free(&report->paths);
    free(report->revision);
}

static int refuse_sensitive(const struct change_list *list, struct strv *paths, struct error *err)
{
    for (size_t i = 0; i < list->count && paths->count < LIMIT_PATHS_IN_ERROR; i++)
        if (list->items[i].sensitive)
            strv_add(paths, list->items[i].new.path);
    if (paths->count == 0)
        return 0;
    cleanup_free char *others = paths->count > 1 ? xasprintf(" and %zu more", paths->count - 1) : xstrdup("");
    error_raise(err, ERROR_POLICY_DENIED,
                "nothing was applied: sensitive changes could run on the host later: %.700s%s", paths->items[0],
                others);
    return error_hint(
        err, "read them with 'sbxctl diff', then apply with --allow-sensitive (allow_sensitive), or leave them "
             "out with --exclude");
}

static int check_revision(const struct review *review, const char *revision, const char *done,
                          struct transaction_report *report, struct error *err)
{
    int r = review_check_revision(review, revision, done, err);
    report->revision = r < 0 ? xstrdup(review->revision) : NULL;
    return r;
}

static int check_options(const struct review *review, const struct apply_options *options,
                         struct transaction_report *report, struct error *err)
{
    int r = check_revision(review, options->revision, "applied", report, err);
    if (r < 0)
        return r;
    if (review->stage.run_log.unsynced && !options->accept_unsynced && !options->force && review->changes.count > 0) {
        report->is_unsynced = true;
        error_raise(err, ERROR_CONFLICT,
                    "nothing was applied: the machine went down before the workspace's changes had all reached the "
                    "disk, so some may be cut short");
        return error_hint(err,
                          "check them with 'sbxctl diff', then apply with --accept-unsynced (accept_unsynced), which "
                          "unlike --force overrides no conflict");
    }
    const char *too_deep = change_list_find_too_deep(&review->changes);
    if (too_deep) {
        error_raise(err, ERROR_LIMIT_EXCEEDED, "nothing was applied: the paths under %.200s are longer than %d bytes",
                    too_deep, LIMIT_PATH_BYTES);
        return error_hint(err, "leave that directory out with --exclude, or flatten it in the workspace");
    }
    return options->allow_sensitive ? 0 : refuse_sensitive(&review->changes, &report->paths, err);
}

static int refuse_conflicts(const struct apply *apply, const char *done, bool force, struct transaction_report *report,
                            struct error *err)
{
    struct conflict_list *conflicts = &report->conflicts;
    apply_list_conflicts(apply, force, LIMIT_PATHS_IN_ERROR, conflicts);
    if (conflicts->total == 0)
        return 0;

    strv_extend(&report->paths, &conflicts->paths);
    cleanup_free char *others =
        conflicts->total > 1 ? xasprintf(" (and %zu more in conflict)", conflicts->total - 1) : xstrdup("");
    int r = error_raise(err, ERROR_CONFLICT, "nothing was %s: %.600s: %s%s", done, conflicts->paths.items[0],
                        conflicts->reasons.items[0], others);
    if (force)
        error_hint(err, "--force does not replace a locked file; end the program that holds it, and try again");
    else if (apply->reverts)
        error_hint(err,
                   "--force overwrites the newer edits, and keeps them for the next 'sbxctl undo' or 'sbxctl redo'");
    else
        error_hint(err, "see the workspace's side with 'sbxctl diff PATH'; leave a path out with --exclude PATH, or "
                        "overwrite the host's side with --force, which 'sbxctl undo' reverts");
    return r;
}

static bool selects_all(const struct change_filter *filter)
{
    return filter->include.count + filter->exclude.count == 0 && !filter->drops_ignored;
}

/* Counts the changes that leave the layers, which are not quite those chosen: see selection.h. */
static struct summary count_dropped(const struct review *review, const struct change_filter *filter)
{
    if (selects_all(filter))
        return change_list_summary(&review->changes);
    cleanup_change_list struct change_list all = {0};
    for (size_t i = 0; i < review->stage.tree_count; i++)
        change_list_add_pending(&all, &review->stage.trees[i]);
    struct summary summary = {0};
    for (size_t i = 0; i < all.count; i++)
        if (paths_contain(&review->dropped[all.items[i].tree->role].paths, all.items[i].new.path))
            summary_count(&summary, &all.items[i]);
    return summary;
}

static void describe_plans(const struct apply *apply, struct transaction_report *report)
{
    for (const struct plan_of_tree *plan = apply->plans; plan < apply->plans + apply->plan_count; plan++) {
        for (size_t i = 0; i < plan->count; i++) {
            const struct action *action = &plan->actions[i];
            if (action->merged || (action->item.entry && action->item.entry->flags & ENTRY_MERGED))
                strv_add(&report->merged, action->item.path);
        }
        if (plan->keeps_objects)
            strv_add(&report->warnings,
                     "git objects that the workspace pruned were kept, as the host's history has moved on");
    }
}

/* Warns of each change that the policy keeps from the host. A whole apply also drops those that are nobody's work. */
static void hold_back(struct review *review, bool is_whole, struct strv *warnings)
{
    struct strv *dropped = &review->dropped[TREE_SOURCE].paths;
    cleanup_change_list struct change_list withheld = {0};
    change_list_add_withheld(&withheld, &review->stage.trees[TREE_SOURCE]);
    for (size_t i = 0; i < withheld.count; i++) {
        const struct item *item = &withheld.items[i].new;
        if (warnings->count < LIMIT_PATHS_LISTED)
            strv_take(warnings, xasprintf("%s was left as it is: the policy masks or protects it, or something in it",
                                          item->path));
        if (is_whole && !entry_is_work(item->entry))
            strv_add(dropped, item->path);
    }
    if (is_whole && withheld.count > 0)
        strv_sort_unique(dropped);
}

static int drop_from_layers(struct stage *stage, const struct dropped *dropped, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        if (dropped[i].paths.count == 0)
            continue;
        if (stage->trees[i].is_snapshot)
            r = snapshot_announce(stage->spec.durable_fd, stage->spec.id, i, &dropped[i].paths, dropped[i].applied,
                                  err);
        if (r == 0)
            r = history_drop(stage, i, &dropped[i], err);
    }
    return r;
}

static int finish_dropping(struct stage *stage, struct transaction_report *report, struct error *err)
{
    report->is_pending = stage_is_pending(stage);
    stage->run_log.unsynced &= report->is_pending;
    int r = run_log_note_write(stage, err);
    return r < 0 ? r : snapshot_catch_up(stage, err);
}

/* The layers that will remain are made first, and take effect with the apply: a crash cannot part the two. */
static int prepare_remainder(const struct review *review, struct error *err)
{
    bool is_live = review->apply.is_live;
    cleanup_stage struct stage remainder = {0};
    int r = stage_open_beside(&review->stage, &remainder, err);
    if (r == 0 && !is_live)
        r = drop_from_layers(&remainder, review->dropped, err);
    if (r == 0)
        r = stage_save_for_apply(&remainder, review->apply.name, err);
    return r == 0 && is_live ? keeper_propose_applied(&remainder, review->dropped, err) : r;
}

static int carry_out(struct apply *apply, struct transaction_report *report, struct error *err)
{
    int r = apply_run(apply, err);
    if (r < 0 && apply->raced)
        strv_add(&report->paths, apply->raced);
    return r;
}

static int commit(struct review *review, struct transaction_report *report, struct error *err)
{
    struct stage *stage = &review->stage;
    cleanup_keeper struct keeper *keeper = NULL;
    int r = stage->spec.is_live ? keeper_require(stage, &keeper, err) : 0;
    if (r == 0)
        r = prepare_remainder(review, err);
    if (r == 0)
        r = carry_out(&review->apply, report, err);

    /* The apply's outcome is decided, so a failure from here on is only a warning. */
    struct error late;
    if (stage_conclude_apply(stage, &late) < 0 ||
        (r == 0 && keeper && keeper_note_applied(keeper, stage, review->dropped, &late) < 0) ||
        (r == 0 && finish_dropping(stage, report, &late) < 0))
        strv_add(&report->warnings, late.message);
    return r;
}

/* In a live workspace, waits a little for commands to finish the files that are to be applied. */
static int list_quiet_changes(struct review *review, const struct apply_options *options,
                              struct transaction_report *report, struct error *err)
{
    struct stage *stage = &review->stage;
    for (int64_t deadline = monotonic_ms() + RESTLESS_PATIENCE_MS;; usleep(RESTLESS_PAUSE_US)) {
        int r = stage_catch_up(stage, !stage->spec.is_live, err);
        if (r == 0)
            r = review_list(review, &options->filter, err);
        if (r < 0 || !stage->spec.is_live || options->dry_run)
            return r;

        cleanup_keeper struct keeper *keeper = NULL;
        r = keeper_require(stage, &keeper, err);
        if (r < 0)
            return r;
        const struct change *restless = keeper_find_restless(keeper, &review->changes);
        if (!restless)
            return 0;
        if (monotonic_ms() >= deadline) {
            strv_add(&report->paths, restless->new.path);
            return apply_refuse_restless(restless->new.path, err);
        }
    }
}

int transaction_apply(const struct stage_spec *spec, const struct apply_options *options,
                      struct transaction_report *out, struct error *err)
{
    cleanup_review struct review review = {0};
    struct stage *stage = &review.stage;
    int r = stage_open(spec, stage, err);
    if (r == 0)
        r = stage_require_source(stage, err);
    if (r == 0)
        r = apply_lock(spec->durable_fd, stage->trees, stage->tree_count, spec->progress, err);
    if (r >= 0)
        r = list_quiet_changes(&review, options, out, err);
    if (r == 0)
        r = check_options(&review, options, out, err);
    if (r < 0)
        return r;

    review.apply = (struct apply){spec->durable_fd, spec->progress, undo_new_name(REVERSAL_UNDO), spec->id,
                                  .is_live = spec->is_live};
    r = review_plan(&review, err);
    if (r == 0)
        r = refuse_conflicts(&review.apply, "applied", options->force, out, err);
    if (r < 0)
        return r;

    bool writes = review.dropped[TREE_SOURCE].paths.count + review.dropped[TREE_GIT_DIR].paths.count > 0;
    out->summary = count_dropped(&review, &options->filter);
    out->is_pending = stage_is_pending(stage);
    describe_plans(&review.apply, out);
    hold_back(&review, selects_all(&options->filter), &out->warnings);
    return writes && !options->dry_run ? commit(&review, out, err) : 0;
}

static int discard_dropped(struct review *review, struct error *err)
{
    struct stage *stage = &review->stage;
    cleanup_keeper struct keeper *keeper = NULL;
    int r = stage->spec.is_live ? keeper_require(stage, &keeper, err) : drop_from_layers(stage, review->dropped, err);
    if (r < 0)
        return r;
    return keeper ? keeper_discard(keeper, stage, review->dropped, err) : stage_save(stage, err);
}

int transaction_discard(const struct stage_spec *spec, const struct change_filter *filter, const char *revision,
                        struct transaction_report *out, struct error *err)
{
    cleanup_review struct review review = {.is_unjudged = true};
    struct stage *stage = &review.stage;
    int r = stage_open_current(spec, stage, err);
    if (r == 0)
        r = review_list(&review, filter, err);
    if (r == 0)
        r = check_revision(&review, revision, "discarded", out, err);
    if (r < 0)
        return r;

    /* What the policy holds back can be discarded too. */
    change_list_add_withheld(&review.changes, &stage->trees[TREE_SOURCE]);
    r = change_list_select(&review.changes, filter, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < stage->tree_count; i++)
        selection_make(&review.changes, &stage->trees[i], &review.dropped[i]);
    out->summary = count_dropped(&review, filter);
    r = discard_dropped(&review, err);
    return r < 0 ? r : finish_dropping(stage, out, err);
}

static int plan_undo(const struct stage_spec *spec, const struct undo *undo, const struct tree *tree,
                     struct apply *apply, struct summary *summary, struct error *err)
{
    cleanup_strv struct strv paths = {0};
    tree_list_beneath(tree, tree->layer_count, "", &paths);

    cleanup_change_list struct change_list changes = {0};
    change_list_add_pending(&changes, tree);
    for (size_t i = 0; i < changes.count; i++)
        summary_count(summary, &changes.items[i]);

    int r = plan_make(tree, &paths, apply->progress, &apply->plans[apply->plan_count++], err);
    bool has_copy = undo->is_snapshot && faccessat(spec->store_fd, undo->workspace, F_OK, 0) == 0;
    return r == 0 && has_copy ? snapshot_announce(spec->durable_fd, undo->workspace, tree->role, &paths, true, err) : r;
}

/* Opens the last record under the source's lock. The repair that comes with the lock may change which one that is. */
static int open_last_undo(const struct stage_spec *spec, enum reversal kind, struct undo *undo, struct error *err)
{
    for (;;) {
        int r = undo_open_last(spec->durable_fd, kind, spec->id, undo, err);
        if (r == 0)
            r = apply_lock(spec->durable_fd, undo->trees, undo->tree_count, spec->progress, err);
        if (r <= 0)
            return r;
        undo_close(undo);
    }
}

static bool overrules_conflicts(const struct apply *apply)
{
    struct conflict_list unlisted = {0};
    apply_list_conflicts(apply, false, 0, &unlisted);
    return unlisted.total > 0;
}

/* Returns 1, with the cause in `err`, if it changed nothing, and could go ahead with `is_final`. */
static int reverse(const struct stage_spec *spec, enum reversal kind, bool force, bool is_final,
                   struct transaction_report *out, struct error *err)
{
    cleanup_undo struct undo undo = UNDO_NONE;
    int r = open_last_undo(spec, kind, &undo, err);
    if (r < 0)
        return r;

    char *name = undo_new_name(kind == REVERSAL_UNDO ? REVERSAL_REDO : REVERSAL_UNDO);
    cleanup_apply struct apply apply = {spec->durable_fd, spec->progress, name,
                                        undo.workspace,   &undo,          .is_final = is_final};
    out->summary = (struct summary){0};
    for (size_t i = 0; r == 0 && i < undo.tree_count; i++)
        r = plan_undo(spec, &undo, &undo.trees[i], &apply, &out->summary, err);
    if (r == 0)
        r = refuse_conflicts(&apply, kind == REVERSAL_UNDO ? "undone" : "redone", force, out, err);
    if (r == 0)
        r = carry_out(&apply, out, err);
    /* An undo may be the very way to free the disk, so it needs no room for a redo, unless it overwrites newer edits.
     */
    return r < 0 && kind == REVERSAL_UNDO && apply.could_not_keep && !overrules_conflicts(&apply) ? 1 : r;
}

int transaction_reverse(const struct stage_spec *spec, enum reversal kind, bool force, struct transaction_report *out,
                        struct error *err)
{
    int r = reverse(spec, kind, force, false, out, err);
    if (r <= 0)
        return r;
    strv_take(
        &out->warnings,
        xasprintf("this undo cannot be taken back: a first try, which kept its data, ended with \"%s\"", err->message));
    return reverse(spec, kind, false, true, out, err);
}
