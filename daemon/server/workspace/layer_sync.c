#include "daemon/server/workspace/layer_sync.h"

#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"

/* A round begins once its cause has not come again for `quiet_ms`, and after `longest_ms` in any case. */
static const struct {
    int64_t quiet_ms;
    int64_t longest_ms;
} delays[] = {
    [SYNC_AT_ONCE] = {0, 0},
    [SYNC_AFTER_CALL] = {200, 2000},
    [SYNC_AFTER_KEEPER] = {1000, 30000},
};

static int tidy(struct workspace *workspace, struct error *err)
{
    if (workspace_lock(workspace, NULL) < 0)
        return 0;
    LOCK_KEEP(&workspace->lock);
    if (workspace->session || workspace->mount)
        return 0;
    session_await_drained(workspace);
    return workspace_job(workspace, &(struct job_order){JOB_STAGE_TIDY}, NULL, err);
}

/* The row first: a durable layer is of no use if a power cut leaves nothing that names it. */
static int make_durable(struct workspace *workspace, struct error *err)
{
    int r = workspace->pending ? db_sync(err) : 0;
    if (r < 0 || workspace->state != WORKSPACE_READY)
        return r;
    return workspace_job(workspace, &(struct job_order){JOB_STAGE_SYNC}, NULL, err);
}

static void await_due(struct workspace *workspace)
{
    while (!service.stopping && workspace->state == WORKSPACE_READY && monotonic_ms() < workspace->layer_sync_due)
        condition_wait(&workspace->changed, workspace->layer_sync_due);
}

static void sync_when_quiet(void *argument)
{
    cleanup_workspace struct workspace *workspace = argument;
    while (workspace->layer_sync_due != NEVER && workspace->state == WORKSPACE_READY) {
        await_due(workspace);
        workspace->layer_sync_due = NEVER;

        struct error err;
        if ((tidy(workspace, &err) < 0 || make_durable(workspace, &err) < 0) && workspace->state == WORKSPACE_READY)
            log_warning("cannot tidy and sync the layers of %s: %s", workspace->id, err.message);
    }
    workspace->layer_syncer = NULL;
}

void layer_sync_schedule(struct workspace *workspace, enum sync_cause cause)
{
    int64_t now = monotonic_ms();
    bool is_waiting = workspace->layer_syncer && workspace->layer_sync_due != NEVER;
    int64_t latest = is_waiting ? workspace->layer_sync_latest : NEVER;
    workspace->layer_sync_latest = MIN(latest, now + delays[cause].longest_ms);
    workspace->layer_sync_due = MIN(workspace->layer_sync_latest, now + delays[cause].quiet_ms);
    if (!workspace->layer_syncer)
        workspace->layer_syncer = task_start(sync_when_quiet, workspace_ref(workspace));
    else if (is_waiting)
        task_wake(workspace->layer_syncer);
}
