/* The jobs that settle changes: apply and discard. */

#include "backends/layers/selection.h"
#include "backends/stage/history.h"
#include "backends/stage/run_log.h"
#include "backends/stage/snapshot.h"
#include "daemon/worker/stage/verdict.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

#define RESTLESS_PATIENCE_MS 2500
#define RESTLESS_PAUSE_US 50000

struct wanted {
    struct strv include;
    struct strv exclude;
    const char *revision;
    bool dry_run;
    bool allow_sensitive;
    bool accept_unsynced;
    bool force;
};

static void workspace_spec_free(struct wanted *wanted)
{
    strv_free(&wanted->include);
    strv_free(&wanted->exclude);
}

static int refuse_sensitive(struct job *job, const struct change_list *list, struct error *err)
{
    cleanup_strv struct strv paths = {0};
    for (size_t i = 0; i < list->count && paths.count < LIMIT_PATHS_IN_ERROR; i++)
        if (list->items[i].sensitive)
            strv_add(&paths, list->items[i].new.path);
    if (paths.count == 0)
        return 0;
    json_set_strv(job->details, "paths", &paths);
    cleanup_free char *others = paths.count > 1 ? xasprintf(" and %zu more", paths.count - 1) : xstrdup("");
    int r = error_raise(err, ERROR_POLICY_DENIED,
                        "nothing was applied: sensitive changes could run on the host later: %.700s%s", paths.items[0],
                        others);
    error_hint(err, "read them with 'sbxctl diff', then apply with --allow-sensitive (allow_sensitive), or leave them "
                    "out with --exclude");
    return r;
}

static int check_spec(struct job *job, const struct review *review, const struct wanted *wanted, struct error *err)
{
    int r = 0;
    if (wanted->revision && !string_equal(wanted->revision, review->revision)) {
        json_set_string(job->details, "revision", review->revision);
        json_set_array(job->details, "paths");
        r = error_raise(err, ERROR_CONFLICT,
                        "nothing was applied: the changes are no longer those of the revision that was reviewed");
        error_hint(err, "review them again");
    } else if (review->stage.run_log.unsynced && !wanted->accept_unsynced && !wanted->force &&
               review->changes.count > 0) {
        json_set_bool(job->details, "unsynced", true);
        json_set_array(job->details, "paths");
        r = error_raise(err, ERROR_CONFLICT,
                        "nothing was applied: the machine went down before the workspace's changes had all reached the "
                        "disk, so some may be cut short");
        error_hint(err, "check them with 'sbxctl diff', then apply with --accept-unsynced (accept_unsynced), which "
                        "unlike --force overrides no conflict");
    }
    for (size_t i = 0; r == 0 && i < review->changes.count; i++) {
        if (!change_is_too_deep(&review->changes.items[i]))
            continue;
        r = error_raise(err, ERROR_LIMIT_EXCEEDED,
                        "nothing was applied: the paths under %.200s are longer than %d bytes",
                        review->changes.items[i].new.path, LIMIT_PATH_BYTES);
        error_hint(err, "leave that directory out with --exclude, or flatten it in the workspace");
    }
    return r < 0 || wanted->allow_sensitive ? r : refuse_sensitive(job, &review->changes, err);
}

/* Counts the changes that are settled, which are not quite those chosen: see selection.h. */
static void set_summary(struct job *job, const struct review *review, const struct wanted *wanted,
                        const struct settled *settled)
{
    const struct stage *stage = &review->stage;
    struct summary summary = change_list_summary(&review->changes);
    if (wanted->include.count + wanted->exclude.count > 0) {
        cleanup_change_list struct change_list all = {0};
        for (size_t i = 0; i < stage->tree_count; i++)
            change_list_add_pending(&all, &stage->trees[i]);
        summary = (struct summary){0};
        for (size_t i = 0; i < all.count; i++)
            if (paths_contain(&settled->trees[all.items[i].tree->is_git_dir].paths, all.items[i].new.path))
                summary_count(&summary, &all.items[i]);
    }
    json_set_summary(job->result, "summary", &summary);
}

/* Writes to masked paths end with a whole apply. Work that was done before its path became masked stays. */
static void settle_withheld(const struct stage *stage, bool whole, struct settled *settled, struct strv *warnings)
{
    cleanup_change_list struct change_list withheld = {0};
    change_list_add_withheld(&withheld, &stage->trees[0]);
    for (const struct change *change = withheld.items; change < withheld.items + withheld.count; change++) {
        if (warnings->count < LIMIT_PATHS_LISTED)
            strv_take(warnings, xasprintf("%s was left as it is: the policy masks or protects it, or something in it",
                                          change->new.path));
        if (whole && !change_predates_mask(change))
            strv_add(&settled->trees[0].paths, change->new.path);
    }
    if (whole && withheld.count > 0)
        strv_sort_unique(&settled->trees[0].paths);
}

static int drop_settled(struct stage *stage, const struct settled *settled, struct error *err)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        const struct dropped *dropped = &settled->trees[i];
        if (dropped->paths.count > 0 && stage->trees[i].is_snapshot)
            r = snapshot_announce(stage->spec.durable_fd, stage->spec.id, i, &dropped->paths, dropped->applied, err);
        if (r == 0 && dropped->paths.count > 0)
            r = history_drop(stage, i, dropped, err);
    }
    return r;
}

static int finish_settling(struct job *job, struct stage *stage, struct error *err)
{
    stage->run_log.unsynced &= stage->state.checkpoint_count > 0 || stage_has_changes(stage);
    job_set_pending(job, stage);
    int r = run_log_note_write(stage, err);
    return r < 0 ? r : snapshot_catch_up(stage, err);
}

/* The layers that will remain are made first, and take effect with the apply: a crash cannot part the two. */
static int prepare_remainder(const struct review *review, const struct settled *settled, const struct apply *apply,
                             struct error *err)
{
    cleanup_stage struct stage remainder = {0};
    int r = stage_open_beside(&review->stage, &remainder, err);
    if (r == 0 && !apply->is_live)
        r = drop_settled(&remainder, settled, err);
    if (r == 0)
        r = stage_save_for_apply(&remainder, apply->name, err);
    return r == 0 && apply->is_live ? keeper_propose_applied(&remainder, settled->trees, err) : r;
}

static int carry_out(struct job *job, struct review *review, const struct settled *settled, struct apply *apply,
                     struct strv *warnings, struct error *err)
{
    struct stage *stage = &review->stage;
    cleanup_keeper struct keeper *keeper = NULL;
    int r = apply->is_live ? job_borrow_keeper(stage, &keeper, err) : 0;
    if (r == 0)
        r = prepare_remainder(review, settled, apply, err);
    if (r == 0)
        r = apply_run(apply, err);
    if (r < 0 && apply->raced) {
        cleanup_strv struct strv paths = {0};
        strv_add(&paths, apply->raced);
        json_set_strv(job->details, "paths", &paths);
    }

    struct error late;
    if (stage_settle_apply(stage, &late) < 0 ||
        (r == 0 && keeper && keeper_note_applied(keeper, stage, settled->trees, &late) < 0) ||
        (r == 0 && finish_settling(job, stage, &late) < 0))
        strv_add(warnings, late.message);
    return r;
}

/* In a live workspace, waits a little for commands to finish the files that are to be applied. */
static int list_quiet_changes(struct job *job, struct review *review, const struct wanted *wanted, struct error *err)
{
    struct stage *stage = &review->stage;
    bool is_live = job->workspace.is_live;
    for (int64_t deadline = monotonic_ms() + RESTLESS_PATIENCE_MS;; usleep(RESTLESS_PAUSE_US)) {
        int r = run_log_catch_up(stage, !is_live, err);
        if (r == 0)
            r = review_list(review, &wanted->include, &wanted->exclude, err);
        cleanup_keeper struct keeper *keeper = NULL;
        if (r < 0 || !is_live || wanted->dry_run || (r = job_borrow_keeper(stage, &keeper, err)) < 0)
            return r;

        const struct change *restless = keeper_find_restless(keeper, &review->changes);
        if (!restless)
            return 0;
        if (monotonic_ms() >= deadline) {
            json_append(json_set_array(job->details, "paths"), json_new_text(restless->new.path));
            return apply_refuse_restless(restless->new.path, err);
        }
        change_list_free(&review->changes);
        free(TAKE_PTR(review->revision));
    }
}

static void describe_plans(struct job *job, const struct apply *apply, struct strv *warnings)
{
    cleanup_strv struct strv merged = {0};
    for (const struct plan_of_tree *plan = apply->plans; plan < apply->plans + apply->plan_count; plan++) {
        for (size_t i = 0; i < plan->count; i++)
            if (plan->actions[i].merged ||
                (plan->actions[i].item.entry && plan->actions[i].item.entry->flags & ENTRY_MERGED))
                strv_add(&merged, plan->actions[i].item.path);
        if (plan->keeps_objects)
            strv_add(warnings, "git objects that the workspace pruned were kept, as the host's history has moved on");
    }
    json_set_strv(job->result, "merged", &merged);
}

int apply_job(struct job *job, struct error *err)
{
    CLEANUP(workspace_spec_free) struct wanted wanted = {0};
    cleanup_review struct review review = {0};
    struct stage *stage = &review.stage;
    int r =
        FIELDS_DECODE(job->params, "params", err, FIELD_STRV("include", &wanted.include),
                      FIELD_STRV("exclude", &wanted.exclude), FIELD_STRING("revision", &wanted.revision),
                      FIELD_BOOL("dry_run", &wanted.dry_run), FIELD_BOOL("allow_sensitive", &wanted.allow_sensitive),
                      FIELD_BOOL("accept_unsynced", &wanted.accept_unsynced), FIELD_BOOL("force", &wanted.force));
    if (r == 0)
        r = job_stage_open(job, &review.stage, err);
    if (r == 0)
        r = stage_require_source(stage, err);
    if (r == 0)
        r = apply_lock(job->durable_fd, stage->trees, stage->tree_count, stage->spec.progress, err);
    if (r >= 0)
        r = list_quiet_changes(job, &review, &wanted, err);
    if (r == 0)
        r = check_spec(job, &review, &wanted, err);
    if (r < 0)
        return r;

    cleanup_settled struct settled settled = {0};
    cleanup_apply struct apply apply = {job->durable_fd, stage->spec.progress, journal_new_name(), stage->spec.id};
    apply.is_live = job->workspace.is_live;
    r = verdict_plan(&review, &settled, &apply, err);
    if (r == 0)
        r = verdict_refuse_conflicts(job, &apply, wanted.force, err);
    if (r < 0)
        return r;

    cleanup_strv struct strv warnings = {0};
    bool writes = settled.trees[0].paths.count + settled.trees[1].paths.count > 0;
    set_summary(job, &review, &wanted, &settled);
    describe_plans(job, &apply, &warnings);
    settle_withheld(stage, wanted.include.count + wanted.exclude.count == 0, &settled, &warnings);
    json_set_bool(job->result, "dry_run", wanted.dry_run);
    job_set_pending(job, stage);
    if (writes && !wanted.dry_run)
        r = carry_out(job, &review, &settled, &apply, &warnings, err);
    json_set_strv(job->result, "warnings", &warnings);
    return r;
}

static int discard_settled(const struct job *job, struct stage *stage, const struct settled *settled, struct error *err)
{
    cleanup_keeper struct keeper *keeper = NULL;
    int r = job->workspace.is_live ? job_borrow_keeper(stage, &keeper, err) : drop_settled(stage, settled, err);
    if (r < 0)
        return r;
    return keeper ? keeper_discard(keeper, stage, settled->trees, err) : stage_save(stage, err);
}

int discard_job(struct job *job, struct error *err)
{
    CLEANUP(workspace_spec_free) struct wanted wanted = {0};
    cleanup_review struct review review = {0};
    cleanup_change_list struct change_list withheld = {0};
    struct stage *stage = &review.stage;
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_STRV("include", &wanted.include),
                          FIELD_STRV("exclude", &wanted.exclude));
    if (r == 0)
        r = job_stage_open_current(job, &review.stage, err);
    if (r == 0)
        r = review_list(&review, &wanted.include, &wanted.exclude, err);
    if (r < 0)
        return r;
    change_list_add_withheld(&withheld, &stage->trees[0]);
    r = change_list_select(&withheld, &wanted.include, &wanted.exclude, err);
    for (size_t i = 0; i < withheld.count; i++)
        change_list_add(&review.changes, withheld.items[i]);

    cleanup_settled struct settled settled = {0};
    for (size_t i = 0; i < stage->tree_count; i++)
        selection_for_discard(&review.changes, &stage->trees[i], &settled.trees[i].paths);
    set_summary(job, &review, &wanted, &settled);
    if (r == 0)
        r = discard_settled(job, stage, &settled, err);
    return r < 0 ? r : finish_settling(job, stage, err);
}
