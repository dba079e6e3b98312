#include "daemon/server/workspace/layer_sync.h"

#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"

#define QUIET_MS 200
#define LONGEST_DELAY_MS 2000

static int tidy(struct workspace *workspace, struct error *err)
{
    if (workspace_lock(workspace, NULL) < 0)
        return 0;
    int r = 0;
    if (!workspace->session && !workspace->mount) {
        session_await_drained(workspace);
        r = workspace_job(workspace, &(struct job_order){JOB_STAGE_TIDY}, NULL, err);
    }
    workspace_unlock(workspace);
    return r;
}

/* The row first: a durable layer is of no use if a power cut leaves nothing that names it. */
static int make_durable(struct workspace *workspace, struct error *err)
{
    int r = workspace->pending ? db_sync(err) : 0;
    if (r < 0 || workspace->state != WORKSPACE_READY)
        return r;
    return workspace_job(workspace, &(struct job_order){JOB_STAGE_SYNC}, NULL, err);
}

static void await_quiet(struct workspace *workspace)
{
    int64_t latest = monotonic_ms() + LONGEST_DELAY_MS;
    while (!service.stopping && workspace->state == WORKSPACE_READY &&
           monotonic_ms() < MIN(workspace->layer_sync_due, latest))
        condition_wait(&workspace->changed, MIN(workspace->layer_sync_due, latest));
}

static void sync_when_quiet(void *argument)
{
    cleanup_workspace struct workspace *workspace = argument;
    while (workspace->layer_sync_due != NEVER && workspace->state == WORKSPACE_READY) {
        await_quiet(workspace);
        workspace->layer_sync_due = NEVER;

        struct error err;
        if ((tidy(workspace, &err) < 0 || make_durable(workspace, &err) < 0) && workspace->state == WORKSPACE_READY)
            log_warning("cannot tidy and sync the layers of %s: %s", workspace->id, err.message);
    }
    workspace->layer_syncer = NULL;
}

void layer_sync_schedule(struct workspace *workspace, bool soon)
{
    workspace->layer_sync_due = monotonic_ms() + (soon ? 0 : QUIET_MS);
    if (!workspace->layer_syncer)
        workspace->layer_syncer = service_start_task(sync_when_quiet, workspace_ref(workspace));
    else if (soon)
        task_wake(workspace->layer_syncer);
}
