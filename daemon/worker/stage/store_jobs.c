/* The jobs that need no workspace, or outlive it: undo, recovery and collection. */

#include "backends/layers/undo.h"
#include "backends/stage/leftovers.h"
#include "backends/stage/snapshot.h"
#include "backends/stage/store.h"
#include "daemon/worker/stage/verdict.h"

static int plan_undo(struct job *job, const struct undo *undo, size_t index, struct apply *apply,
                     struct summary *summary, struct error *err)
{
    const struct tree *tree = &undo->trees[index];
    cleanup_strv struct strv paths = {0};
    for (size_t i = 0; i < tree->layers[0]->count; i++)
        strv_add(&paths, layer_path(tree->layers[0], &tree->layers[0]->entries[i]));

    cleanup_change_list struct change_list changes = {0};
    change_list_add_pending(&changes, tree);
    for (size_t i = 0; i < changes.count; i++)
        summary_count(summary, &changes.items[i]);

    int r = plan_make(tree, &paths, apply->progress, &apply->plans[apply->plan_count++], err);
    bool has_copy = undo->is_snapshot && faccessat(job->store_fd, undo->workspace, F_OK, 0) == 0;
    return r == 0 && has_copy ? snapshot_announce(job->durable_fd, undo->workspace, index, &paths, true, err) : r;
}

/* Opens the last record under the source's lock. The repair that comes with the lock may change which one that is. */
static int open_locked(struct job *job, struct undo *undo, struct error *err)
{
    for (;;) {
        int r = undo_open_last(job->durable_fd, job->workspace.id, undo, err);
        if (r == 0)
            r = apply_lock(job->durable_fd, undo->trees, undo->tree_count, &job->progress, err);
        if (r <= 0)
            return r;
        undo_close(undo);
    }
}

int undo_job(struct job *job, struct error *err)
{
    bool force = false;
    cleanup_undo struct undo undo = UNDO_NONE;
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_BOOL("force", &force));
    if (r == 0)
        r = open_locked(job, &undo, err);
    if (r < 0)
        return r;

    struct summary summary = {0};
    cleanup_apply struct apply apply = {job->durable_fd, &job->progress, journal_new_name(), undo.workspace, undo.name};
    for (size_t i = 0; r == 0 && i < undo.tree_count; i++)
        r = plan_undo(job, &undo, i, &apply, &summary, err);
    if (r == 0)
        r = verdict_refuse_conflicts(job, &apply, force, err);
    json_set_summary(job->result, "summary", &summary);
    return r < 0 ? r : apply_run(&apply, err);
}

int store_recover_job(struct job *job, struct error *err)
{
    return MIN(journal_recover(job->durable_fd, NULL, err), 0);
}

int store_usage_job(struct job *job, struct error *err)
{
    (void)err;
    job->reply.bytes = store_usage(job->store_fd);
    return 0;
}

int store_gc_job(struct job *job, struct error *err)
{
    struct collection collection = {.min_age_ms = job->arguments->gc.min_age_ms};
    strv_extend(&collection.keep, &job->arguments->gc.keep);
    int r = store_collect(job->store_fd, job->durable_fd, &collection, err);
    strv_free(&collection.keep);
    job->reply.collected.layers = collection.removed_layers;
    job->reply.collected.orphans = collection.orphans;
    if (r == 0)
        job->reply.collected.undo_records = undo_expire(job->durable_fd, job->arguments->gc.undo_ms);
    return r;
}

int store_trim_job(struct job *job, struct error *err)
{
    (void)err;
    leftovers_remove(job->store_fd);
    return 0;
}
