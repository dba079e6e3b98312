#include "daemon/worker/stage/review.h"

#include "backends/layers/sensitive.h"
#include "backends/stage/run_log.h"

int review_list(struct review *review, const struct strv *include, const struct strv *exclude, struct error *err)
{
    const struct stage *stage = &review->stage;
    for (size_t i = 0; i < stage->tree_count; i++)
        change_list_add_pending(&review->changes, &stage->trees[i]);
    struct buffer revision = {0};
    change_list_revision(&review->changes, &revision);
    review->revision = buffer_take(&revision);
    int r = change_list_select(&review->changes, include, exclude, err);
    return r < 0 ? r : change_list_mark_sensitive(&review->changes, &stage->spec.policy->sensitive, err);
}

int review_open(struct job *job, const struct strv *include, const struct strv *exclude, struct review *out,
                struct error *err)
{
    int r = job_stage_open(job, &out->stage, err);
    if (r == 0)
        r = run_log_catch_up(&out->stage, false, err);
    return r < 0 ? r : review_list(out, include, exclude, err);
}

void review_close(struct review *review)
{
    change_list_free(&review->changes);
    free(TAKE_PTR(review->revision));
    stage_close(&review->stage);
}
