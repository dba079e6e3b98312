#include "backends/stage/ops/review.h"

#include <assert.h>

#include "backends/layers/changes/judge.h"
#include "backends/layers/changes/selection.h"
#include "backends/stage/ops/runs.h"
#include "protocol/base/text.h"

int review_list(struct review *review, const struct change_filter *filter, struct error *err)
{
    const struct stage *stage = &review->stage;
    change_list_free(&review->changes);
    for (size_t i = 0; i < stage->tree_count; i++)
        change_list_add_pending(&review->changes, &stage->trees[i]);

    free(review->revision);
    review->revision = change_list_revision(&review->changes);

    int r = review->is_unjudged ? 0
                                : change_list_judge(&review->changes, &stage->trees[TREE_SOURCE], stage->spec.home,
                                                    &stage->spec.policy->sensitive, err);
    return r < 0 ? r : change_list_select(&review->changes, filter, err);
}

int review_check_revision(const struct review *review, const char *revision, const char *done, struct error *err)
{
    if (!revision || string_equal(revision, review->revision))
        return 0;
    error_raise(err, ERROR_CONFLICT,
                "nothing was %s: the changes are no longer those of the revision that was reviewed", done);
    return error_hint(err, "review them again");
}

int review_open(const struct stage_spec *spec, const struct change_filter *filter, struct review *out,
                struct error *err)
{
    int r = stage_open(spec, &out->stage, err);
    if (r == 0)
        r = stage_catch_up(&out->stage, false, err);
    return r < 0 ? r : review_list(out, filter, err);
}

int review_plan(struct review *review, struct error *err)
{
    const struct stage *stage = &review->stage;
    struct apply *apply = &review->apply;
    assert(apply->plan_count == 0);

    int r = stage_require_source(stage, err);
    for (size_t i = 0; r == 0 && i < stage->tree_count; i++) {
        struct dropped *dropped = &review->dropped[i];
        dropped->applied = true;
        selection_make(&review->changes, &stage->trees[i], dropped);
        r = plan_make(&stage->trees[i], &dropped->paths, apply->progress, &apply->plans[apply->plan_count++], err);
    }
    return r;
}

static const char *conflict_at(const struct plan_of_tree *plan, const char *path)
{
    const struct action *action = plan_find(plan, path, strlen(path));
    return action ? action->conflict : NULL;
}

void review_mark_conflicts(struct review *review)
{
    if (review->changes.count > 0)
        (void)review_plan(review, NULL);
    for (size_t i = 0; i < review->changes.count; i++) {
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
    stage_close(&review->stage);
}
