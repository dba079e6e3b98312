/* The jobs on a user's whole store. */

#include "backends/layers/apply/undo.h"
#include "backends/stage/leftovers.h"
#include "backends/stage/store.h"
#include "daemon/worker/job.h"

int store_recover_job(struct job *job, struct error *err)
{
    return MIN(journal_recover(job->stage.durable_fd, NULL, err), 0);
}

int store_find_reversal_job(struct job *job, struct error *err)
{
    enum reversal kind = job->arguments->reversal.is_redo ? REVERSAL_REDO : REVERSAL_UNDO;
    return undo_find_workspace(job->stage.durable_fd, kind, job->stage.source, &job->reply.workspace, err);
}

int store_usage_job(struct job *job, struct error *err)
{
    (void)err;
    job->reply.bytes = store_usage(job->stage.store_fd);
    return 0;
}

int store_gc_job(struct job *job, struct error *err)
{
    struct collection collection = {.min_age_ms = job->arguments->gc.min_age_ms};
    strv_extend(&collection.keep, &job->arguments->gc.keep);
    int r = store_collect(job->stage.store_fd, job->stage.durable_fd, &collection, err);
    strv_free(&collection.keep);
    job->reply.collected.layers = collection.removed_layers;
    job->reply.collected.orphans = collection.orphans;
    if (r == 0)
        job->reply.collected.undo_records = undo_expire(job->stage.durable_fd, job->arguments->gc.undo_ms);
    return r;
}

int store_trim_job(struct job *job, struct error *err)
{
    (void)err;
    leftovers_remove(job->stage.store_fd);
    return 0;
}
