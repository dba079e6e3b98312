#include "backends/stage/ops/transaction.h"

#include "backends/layers/changes/selection.h"
#include "backends/stage/history.h"
#include "backends/stage/live/keeper.h"
#include "backends/stage/ops/branch.h"
#include "backends/stage/ops/runs.h"
#include "backends/stage/run_log.h"
#include "backends/stage/snapshot.h"
#include "backends/stage/stack.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define RESTLESS_PATIENCE_MS 2500
#define RESTLESS_PAUSE_US 50000

/* Counts the changes that leave the layers, which are not quite those chosen: see selection.h. */
static struct summary count_dropped(const struct review *review, bool is_whole)
{
    if (is_whole)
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

static void describe_plans(const struct apply *apply, struct report *report)
{
    for (const struct plan_of_tree *plan = apply->plans; plan < apply->plans + apply->plan_count; plan++) {
        for (size_t i = 0; i < plan->count; i++) {
            const struct action *action = &plan->actions[i];
            if (action->merged || (action->item.entry && action->item.entry->flags & ENTRY_MERGED))
                strv_add(&report->merged, action->item.path);
        }
        strv_extend(&report->warnings, &plan->warnings);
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

/* The host's git state may have been merged with the workspace's, and then names what a snapshot does not have. So the
 * snapshot goes on with its own. */
static int announce_dropped(const struct stage *stage, size_t index, const struct dropped *dropped, struct error *err)
{
    cleanup_strv struct strv files = {0};
    cleanup_strv struct strv git_files = {0};
    STRV_EACH (path, &dropped->paths)
        strv_add(dropped->is_merged_in_git && tree_git_path(&stage->trees[index], path) ? &git_files : &files, path);
    const struct stage_spec *spec = &stage->spec;
    return snapshot_announce(spec->durable_fd, spec->id, index, &files,
                             dropped->applied ? SNAPSHOT_FROM_HOST : SNAPSHOT_FROM_LAYERS, err)
               ?: snapshot_announce(spec->durable_fd, spec->id, index, &git_files, SNAPSHOT_FROM_COPY, err);
}

static int drop_from_layers(struct stage *stage, const struct dropped *dropped, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        if (dropped[i].paths.count == 0)
            continue;
        if (stage->trees[i].is_snapshot)
            r = announce_dropped(stage, i, &dropped[i], err);
        if (r == 0)
            r = stack_drop(stage, i, &dropped[i], err);
    }
    return r;
}

static int finish_dropping(struct stage *stage, struct report *report, struct error *err)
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

int transaction_carry_out(struct apply *apply, struct report *report, struct error *err)
{
    int r = apply_run(apply, err);
    if (r < 0 && apply->raced)
        strv_add(&report->paths, apply->raced);
    return r;
}

/* The review and the plan have each read git's state from the layer. Both saw the same if no file of it was touched. */
static int refuse_restless_git(const struct review *review, struct report *report, struct error *err)
{
    const struct stage *stage = &review->stage;
    for (const struct tree *tree = stage->trees; tree < stage->trees + stage->tree_count; tree++) {
        struct tree_pass pass = tree_pass_from(tree, 0, 1, "");
        for (struct item item; tree_pass_next(&pass, &item);) {
            const struct entry *entry = item.entry;
            const char *inner = tree_git_path(tree, item.path);
            struct node now;
            if (!entry_is_kept(entry) || entry->flags & ENTRY_BORROWED || !S_ISREG(entry->staged.mode) ||
                !(git_is_state(inner) || git_is_shared_index(inner)) ||
                (owned_stat(layer_files(item.layer), item.path, &now) == 0 && node_same_file(&entry->staged, &now) &&
                 now.ctime_ns < review->listed_ns))
                continue;
            strv_add(&report->paths, item.path);
            return apply_refuse_restless(item.path, err);
        }
    }
    return 0;
}

static int commit(struct review *review, struct report *report, struct error *err)
{
    struct stage *stage = &review->stage;
    cleanup_keeper struct keeper *keeper = NULL;
    int r = stage->spec.is_live ? keeper_require(stage, &keeper, err) : 0;
    if (r == 0 && keeper &&
        review->apply.plans[TREE_SOURCE].git_dirs.count + review->apply.plans[TREE_GIT_DIR].git_dirs.count > 0)
        r = refuse_restless_git(review, report, err);
    if (r == 0)
        r = prepare_remainder(review, err);
    if (r == 0)
        r = transaction_carry_out(&review->apply, report, err);

    /* The apply's outcome is decided, so a failure from here on is only a warning. */
    struct error late;
    if (stage_conclude_apply(stage, &late) < 0 ||
        (r == 0 && keeper && keeper_note_applied(keeper, stage, review->dropped, &late) < 0) ||
        (r == 0 && finish_dropping(stage, report, &late) < 0))
        strv_add(&report->warnings, late.message);
    return r;
}

/* In a live workspace, waits a little for commands to finish the files that are to be applied. */
static int list_quiet_changes(struct review *review, const struct apply_options *options, struct report *report,
                              struct error *err)
{
    struct stage *stage = &review->stage;
    for (int64_t deadline = monotonic_ms() + RESTLESS_PATIENCE_MS;; usleep(RESTLESS_PAUSE_US)) {
        int r = stage_catch_up(stage, !stage->spec.is_live, err);
        if (r == 0) {
            review_list(review, true);
            r = review_judge(review, &options->filter, err);
        }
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

static void begin_step(struct review *review, struct history_edit *step)
{
    for (size_t i = 0; i < review->stage.tree_count; i++)
        strv_extend(&step->paths[i], &review->dropped[i].paths);
    history_begin_edit(&review->stage, step);
}

static int apply_to_source(struct review *review, const struct apply_options *options, struct report *out,
                           struct error *err)
{
    review_git(review);
    /* A refusal that names a file says more than one that names the commits which hold it. */
    struct error of_files = {0};
    int sensitive = options->allow_sensitive ? 0 : refuse_sensitive(&review->changes, out, &of_files);
    int r = refuse_git_changes(&review->git, options->allow_sensitive, out, err);
    if (r == 0 && sensitive < 0)
        *err = of_files;
    strv_sort_unique(&out->paths);
    if (r < 0 || sensitive < 0)
        return r ?: sensitive;

    CLEANUP(parts_free) struct parts parts = {0};
    bool is_whole = review->selects_all && options->hunks.count == 0;
    r = parts_make(review, &options->hunks, &parts, err) ?: review_plan(review, &parts, err)
        ?: refuse_conflicts(&review->apply, "applied", options->force, out, err);
    if (r < 0)
        return r;

    bool writes =
        review->dropped[TREE_SOURCE].paths.count + review->dropped[TREE_GIT_DIR].paths.count + parts.count > 0;
    out->summary = count_dropped(review, is_whole);
    out->summary.ops[CHANGE_MODIFIED] += (int64_t)parts.count;
    describe_plans(&review->apply, out);
    hold_back(review, is_whole, &out->warnings);
    if (!writes || options->dry_run || (r = commit(review, out, err)) < 0)
        return r;
    struct error late;
    if (parts_rebase_rest(&review->stage, &parts, &late) < 0)
        strv_add(&out->warnings, late.message);
    return 0;
}

static int plan_branch(struct review *review, const struct branch_draft *draft, struct error *err)
{
    struct apply *apply = &review->apply;
    const struct strv nothing = {0};
    int r = 0;
    for (size_t i = 0; r == 0 && i < review->stage.tree_count; i++) {
        bool has_git_dir = i == draft->role;
        const struct plan_order order = {has_git_dir ? &draft->objects : &nothing, apply->progress,
                                         .branch = has_git_dir ? &draft->branch : NULL, review->object_check};
        r = plan_make(&review->stage.trees[i], &order, &apply->plans[apply->plan_count++], err);
        if (!draft->keeps_all)
            selection_make(&review->changes, &review->stage.trees[i], &review->dropped[i]);
    }
    return r;
}

static int apply_to_branch(struct review *review, const struct apply_options *options, struct report *out,
                           struct error *err)
{
    CLEANUP(branch_draft_free) struct branch_draft draft = {0};
    int r = branch_draft_make(review, options->branch, options->message, &draft, &out->warnings, err);
    if (r == 0)
        r = refuse_contents("the workspace", &draft.contents, options->allow_sensitive, out, err);
    if (r == 0 && !options->allow_sensitive)
        r = refuse_sensitive(&review->changes, out, err);
    if (r < 0 || draft.branch.edits.refs.count == 0)
        return r;
    r = plan_branch(review, &draft, err) ?: refuse_conflicts(&review->apply, "applied", false, out, err);
    out->summary = change_list_summary(&review->changes);
    if (r < 0 || options->dry_run)
        return r;

    cleanup_history_edit struct history_edit step = {0};
    begin_step(review, &step);
    if ((r = commit(review, out, err)) < 0)
        return r;
    out->commit = xstrdup(id_to_hex(&draft.tip).text);
    out->step = history_end_edit(&review->stage, &step, HISTORY_BRANCH, options->branch);
    return 0;
}

int transaction_apply(const struct stage_spec *spec, const struct apply_options *options, struct report *out,
                      struct error *err)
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
        r = refuse_other_revision(&review, options->revision, "applied", out, err)
                ?: refuse_unfit(&review, options, out, err);
    if (r < 0)
        return r;

    review.apply = (struct apply){spec->durable_fd, spec->progress, undo_new_name(REVERSAL_UNDO), spec->id,
                                  .is_live = spec->is_live};
    review.object_check = options->allow_sensitive ? OBJECTS_CHECKED_IF_POSSIBLE : OBJECTS_CHECKED;
    out->is_pending = stage_is_pending(stage);
    return (options->branch ? apply_to_branch : apply_to_source)(&review, options, out, err);
}

int transaction_drop(struct review *review, enum history_kind kind, const char *subject, struct report *out,
                     struct error *err)
{
    struct stage *stage = &review->stage;
    cleanup_keeper struct keeper *keeper = NULL;
    cleanup_history_edit struct history_edit step = {0};
    int r = stage->spec.is_live ? keeper_require(stage, &keeper, err) : 0;
    if (r < 0)
        return r;
    begin_step(review, &step);
    r = keeper ? keeper_discard(keeper, stage, review->dropped, err)
               : drop_from_layers(stage, review->dropped, err) ?: stage_save(stage, err);
    if (r == 0 || keeper)
        out->step = history_end_edit(stage, &step, kind, subject);
    if (r == 0 && keeper)
        r = keeper_catch_up(keeper, stage, KEEPER_BY_ITSELF, err);
    return r < 0 ? r : finish_dropping(stage, out, err);
}

int transaction_discard(const struct stage_spec *spec, const struct change_filter *filter, const char *revision,
                        struct report *out, struct error *err)
{
    cleanup_review struct review review = {0};
    struct stage *stage = &review.stage;
    int r = stage_open_current(spec, stage, err);
    if (r < 0)
        return r;
    review_list(&review, true);
    /* What the policy holds back can be discarded too. */
    change_list_add_withheld(&review.changes, &stage->trees[TREE_SOURCE]);
    r = refuse_other_revision(&review, revision, "discarded", out, err)
            ?: change_list_select(&review.changes, filter, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < stage->tree_count; i++)
        selection_make(&review.changes, &stage->trees[i], &review.dropped[i]);
    out->summary = count_dropped(&review, false);
    return transaction_drop(&review, HISTORY_DISCARD, NULL, out, err);
}
