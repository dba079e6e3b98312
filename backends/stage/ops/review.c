#include "backends/stage/ops/review.h"

#include <assert.h>

#include "backends/layers/changes/selection.h"
#include "backends/stage/history.h"
#include "backends/stage/ops/runs.h"
#include "backends/sys/beneath.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static void take_revision(struct review *review)
{
    free(review->revision);
    review->revision = change_list_revision(&review->changes);
}

void review_list(struct review *review, bool takes_revision)
{
    const struct stage *stage = &review->stage;
    change_list_free(&review->changes);
    review->listed_ns = realtime_ns();
    for (size_t i = 0; i < stage->tree_count; i++)
        change_list_add_pending(&review->changes, &stage->trees[i]);
    if (takes_revision)
        take_revision(review);
}

static int list_span(struct review *review, const struct review_scope *scope, struct error *err)
{
    struct span *span = &review->span;
    struct step_range range;
    int r = stage_require_layers(&review->stage, "show its history", err);
    if (r < 0)
        return r;
    history_end_burst(&review->stage, true);
    span_open(&review->stage, span);
    r = scope->step ? span_find_steps(span, scope->step, &range, err)
                    : span_set_points(span, scope->from, scope->to, err);
    if (r < 0)
        return r;
    if (scope->step)
        span_set_steps(span, range);
    span_list(span, &review->changes);
    take_revision(review);
    return 0;
}

int review_open(const struct stage_spec *spec, const struct review_scope *scope, struct review *out, struct error *err)
{
    int r = stage_open(spec, &out->stage, err) ?: stage_catch_up(&out->stage, false, err);
    if (r == 0 && scope && (scope->step || scope->from.name))
        return list_span(out, scope, err);
    if (r == 0)
        review_list(out, true);
    return r;
}

int review_judge(struct review *review, const struct change_filter *filter, struct error *err)
{
    const struct stage *stage = &review->stage;
    const struct tree *source = review->span.stage ? &review->span.trees[TREE_SOURCE] : &stage->trees[TREE_SOURCE];
    sensitivity_free(&review->sensitivity);
    glob_list_release(&review->excluded);
    int r = change_list_judge(&review->changes, source, stage->spec.home, &stage->spec.policy->sensitive,
                              &review->sensitivity, err);
    if (r == 0 && filter->exclude.count > 0)
        r = glob_list_new(&filter->exclude, &review->excluded, err);
    review->inquiry = (struct git_inquiry){&review->sensitivity, source, review->excluded};
    review->selects_all = filter->include.count + filter->exclude.count == 0 && !filter->drops_ignored;
    return r < 0 ? r : change_list_select(&review->changes, filter, err);
}

void review_git(struct review *review)
{
    for (size_t i = 0; i < review->stage.tree_count; i++)
        git_review_add(&review->git, &review->inquiry, &review->changes, &review->stage.trees[i]);
}

int review_check_revision(const struct review *review, const char *revision, const char *done, struct error *err)
{
    if (!revision || string_equal(revision, review->revision))
        return 0;
    error_raise(err, ERROR_CONFLICT,
                "nothing was %s: the changes are no longer those of the revision that was reviewed", done);
    return error_hint(err, "review them again");
}

static void note_renames(const struct change_list *changes, const struct plan_of_tree *plan)
{
    for (const struct change *change = changes->items; change < changes->items + changes->count; change++) {
        bool is_rename = change->op == CHANGE_RENAMED && change->tree == plan->tree;
        struct action *action = is_rename ? plan_find(plan, change->new.path, strlen(change->new.path)) : NULL;
        if (!action)
            continue;
        action->moved_from = change->old.path;
        /* A checkout has git's modes, and a move must not put those in the place of the host's. */
        struct node old = plan->tree->is_snapshot ? node_at(plan->tree->host_fd, change->old.path) : (struct node){0};
        if (!node_exists(&action->host) && change->before->mode == change->after->mode &&
            node_same_type(&old, &action->wanted))
            action->wanted.mode = old.mode & ~(mode_t)(S_ISUID | S_ISGID);
    }
}

int review_plan(struct review *review, const struct parts *parts, struct error *err)
{
    const struct stage *stage = &review->stage;
    struct apply *apply = &review->apply;
    assert(apply->plan_count == 0);

    int r = stage_require_source(stage, err);
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        struct dropped *dropped = &review->dropped[i];
        dropped->applied = dropped->is_merged_in_git = true;
        selection_make(&review->changes, &stage->trees[i], dropped);
        const struct plan_order order = {&dropped->paths, apply->progress, .unstaged = &review->git.unstaged,
                                         .parts = i == TREE_SOURCE ? parts : NULL,
                                         .object_check = review->object_check};
        r = plan_make(&stage->trees[i], &order, &apply->plans[apply->plan_count++], err);
        if (r == 0)
            note_renames(&review->changes, &apply->plans[i]);
    }
    return r;
}

static const char *conflict_at(const struct plan_of_tree *plan, const char *path)
{
    const struct action *action = plan_find(plan, path, strlen(path));
    return action ? action->conflict : NULL;
}

static bool is_plain_addition(const struct change *change)
{
    return change->op == CHANGE_ADDED && !(change->new.entry->flags &(ENTRY_BASE_UNKNOWN | ENTRY_UNRESOLVED));
}

static bool has_room_on_host(const struct change *change)
{
    const char *name;
    cleanup_fd int parent_fd = open_parent_beneath(change->tree->host_fd, change->new.path, &name);
    return parent_fd >= 0 && node_at(parent_fd, name).mode == 0;
}

/* Nothing that is added beneath a directory which the host lacks can conflict, and that is most of an installation. */
static void list_contested(const struct change_list *all, struct change_list *out)
{
    const struct change *directory = NULL;
    for (const struct change *change = all->items; change < all->items + all->count; change++) {
        bool is_plain = is_plain_addition(change);
        if (is_plain && directory && directory->tree == change->tree &&
            path_is_within(change->new.path, directory->new.path))
            continue;
        if (is_plain && S_ISDIR(change->after->mode) && !change_is_in_git(change) && has_room_on_host(change))
            directory = change;
        ARRAY_APPEND(out, *change);
    }
}

void review_mark_conflicts(struct review *review)
{
    struct change_list all = review->changes;
    review->changes = (struct change_list){0};
    list_contested(&all, &review->changes);
    if (review->changes.count > 0)
        (void)review_plan(review, NULL, NULL);
    change_list_free(&review->changes);
    review->changes = all;

    struct conflict_list conflicts = {0};
    apply_list_conflicts(&review->apply, false, 0, &conflicts);
    for (size_t i = 0; conflicts.total > 0 && i < review->changes.count; i++) {
        struct change *change = &review->changes.items[i];
        const struct plan_of_tree *plan = &review->apply.plans[change->tree->role];
        change->conflict = conflict_at(plan, change->new.path) ?: conflict_at(plan, change->old.path);
    }
}

void review_close(struct review *review)
{
    apply_free(&review->apply);
    for (size_t i = 0; i < TREE_ROLE_COUNT; i++)
        strv_free(&review->dropped[i].paths);
    change_list_free(&review->changes);
    free(TAKE_PTR(review->revision));
    sensitivity_free(&review->sensitivity);
    glob_list_free(review->excluded);
    git_review_free(&review->git);
    span_close(&review->span);
    stage_close(&review->stage);
}
