#include "daemon/server/workspace/workspace_ops.h"

#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/layer_sync.h"
#include "daemon/server/workspace/lifecycle.h"
#include "daemon/server/workspace/mount.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"

struct json_object *summary_new_empty(void)
{
    static const char *const counts[] = {"added", "modified", "deleted", "renamed", "total"};
    struct json_object *summary = json_new_object();
    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        json_set_int(summary, counts[i], 0);
    return summary;
}

/* For a job that changes the layers or the source, and so is not interrupted. */
static int rewrite(const struct caller *caller, struct workspace *workspace, enum job_kind kind,
                   struct json_object *params, struct json_object *out, struct error *err)
{
    cleanup_job_reply struct job_reply reply = {0};
    struct job_order order = {kind, .params = params, .hooks.caller = caller};
    int r = workspace_job(workspace, &order, &reply, err);
    if (r < 0)
        return r;
    job_reply_merge(&reply, out);
    /* These two change only the source. */
    if (kind != JOB_UNDO && kind != JOB_REDO) {
        workspace->pending = !reply.is_empty;
        layer_sync_schedule(workspace, SYNC_AFTER_CALL);
    }
    return 0;
}

int workspace_lock_to(enum job_kind kind, const struct caller *caller, struct workspace *workspace, struct error *err)
{
    int r = workspace_lock(workspace, err);
    if (r == 0 && workspace->session && (r = mount_keep(workspace, err)) < 0)
        workspace_unlock(workspace);
    if (r < 0)
        return r;
    /* The keeper's worker acts with the groups of whoever mounted. */
    const struct kept_mount *mount = workspace->mount;
    bool is_callers = mount && credentials_equal(&mount->credentials, caller->credentials);
    if (workspace->session && (kind == JOB_CHECKPOINT || kind == JOB_STAGE_FORK || is_callers))
        return 0;

    workspace_unlock(workspace);
    return session_lock_quiet(workspace, caller->details, err);
}

int workspace_rewrite(const struct caller *caller, struct workspace *workspace, enum job_kind kind,
                      struct json_object *params, struct json_object *out, struct error *err)
{
    int r = workspace_lock_to(kind, caller, workspace, err);
    if (r < 0)
        return r;
    r = rewrite(caller, workspace, kind, params, out, err);
    if (r == 0)
        (void)workspace_save(workspace, DB_COMMITTED, NULL);
    workspace_unlock(workspace);
    return r;
}

int workspace_recover_apply(struct workspace *workspace, struct error *err)
{
    int r = workspace_job(workspace, &(struct job_order){JOB_STORE_RECOVER}, NULL, err);
    if (r < 0)
        return r;
    /* It may have been completed, in which case it can be undone. */
    workspace->applied_at = realtime_ms();
    workspace->applying = false;
    return workspace_save(workspace, DB_COMMITTED, err);
}

/* The intent is durable before the worker touches the source, so that any later server knows to recover. */
static int change_source(const struct caller *caller, struct workspace *workspace, enum job_kind kind,
                         struct json_object *params, struct json_object *out, struct error *err)
{
    int r = workspace->applying ? workspace_recover_apply(workspace, err) : 0;
    if (r < 0)
        return r;

    workspace->applying = true;
    r = workspace_save(workspace, DB_DURABLE, err);
    if (r == 0)
        r = rewrite(caller, workspace, kind, params, out, err);
    if (r != WORKER_DIED) {
        /* After a fault of the disk or a loss of permission the journal may still be open, for the next start. */
        workspace->applying = r < 0 && (err->kind == ERROR_IO || err->kind == ERROR_PERMISSION_DENIED);
        return r;
    }

    struct error recovery;
    if (workspace_recover_apply(workspace, &recovery) < 0) {
        log_error("cannot recover %s after its worker died: %s", workspace->id, recovery.message);
        error_hint(err, "recovery failed too (%.300s); it is tried again by the next apply or undo", recovery.message);
    } else {
        error_hint(err, "the source is wholly old or wholly new: 'sbxctl status' shows what is still pending");
    }
    return r;
}

int workspace_apply(const struct caller *caller, struct workspace *workspace, struct json_object *params,
                    struct json_object *out, struct error *err)
{
    bool dry_run = json_get_bool(params, "dry_run");
    int r = service_check_source(workspace->source, err);
    if (r == 0)
        r = dry_run ? workspace_lock(workspace, err) : workspace_lock_to(JOB_APPLY, caller, workspace, err);
    if (r < 0)
        return r;

    if (dry_run) {
        cleanup_job_reply struct job_reply reply = {0};
        struct job_order order = {JOB_APPLY, .params = params, .hooks = {caller, .interruptible = true}};
        r = workspace_job(workspace, &order, &reply, err);
        job_reply_merge(&reply, out);
    } else {
        r = change_source(caller, workspace, JOB_APPLY, params, out, err);
        if (r == 0 && (json_get_int(json_get(out, "summary"), "total", 0) > 0 || json_get_string(out, "commit")))
            workspace->applied_at = realtime_ms();
        (void)workspace_save(workspace, DB_COMMITTED, NULL);
    }
    workspace_unlock(workspace);
    return r;
}

int workspace_reverse(const struct caller *caller, struct workspace *workspace, enum job_kind kind,
                      struct json_object *params, struct json_object *out, struct error *err)
{
    int r = service_check_source(workspace->source, err);
    if (r < 0)
        return r;
    if (workspace->state == WORKSPACE_READY)
        r = workspace_lock_to(kind, caller, workspace, err);
    else
        lock_acquire(&workspace->lock);
    if (r < 0)
        return r;

    r = change_source(caller, workspace, kind, params, out, err);
    if (r == 0)
        workspace->applied_at = realtime_ms();
    (void)workspace_save(workspace, DB_COMMITTED, NULL);
    workspace_unlock(workspace);
    return r;
}

int workspace_discard(const struct caller *caller, struct workspace *workspace, struct json_object *params,
                      struct json_object *out, struct error *err)
{
    int r = 0;
    if (workspace->state == WORKSPACE_LOST)
        lock_acquire(&workspace->lock);
    else
        r = session_lock_quiet(workspace, caller->details, err);
    if (r < 0)
        return r;

    /* Without a revision the count is a courtesy: a workspace whose source has vanished must still go. */
    cleanup_job_reply struct job_reply reply = {0};
    struct job_order status_order = {JOB_STAGE_STATUS, .params = params, .hooks.caller = caller};
    if (workspace->state == WORKSPACE_READY)
        r = workspace_job(workspace, &status_order, &reply, err);
    if (r == 0 || !json_get_string(params, "revision"))
        r = workspace_remove(workspace, err);
    workspace_unlock(workspace);
    if (r < 0)
        return r;

    cleanup_json struct json_object *status = json_parse_object(buffer_string(&reply.result));
    struct json_object *summary = json_get(status, "summary");
    json_set(out, "summary", summary ? json_object_get(summary) : summary_new_empty());
    json_set_bool(out, "pending", false);
    return 0;
}
