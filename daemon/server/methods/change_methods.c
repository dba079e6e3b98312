/* The methods on a workspace's pending changes. The worker does the work and checks the params that are its own. */

#include "daemon/server/methods/request.h"
#include "daemon/server/run/stop.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/workspace_ops.h"

/* `context` points to the locked workspace, and to NULL once the job has said that it needs it no longer. */
static void on_reading_event(void *context, enum job_message type, struct json_object *content)
{
    (void)content;
    struct workspace **locked = context;
    if (type == JOB_EVENT_RELEASED && *locked)
        workspace_unlock(TAKE_PTR(*locked));
}

/* The result may be large, so it is passed on as text. */
static int read_changes(struct request *request, struct workspace *workspace, struct error *err)
{
    int r = workspace_lock(workspace, err);
    if (r < 0)
        return r;
    struct workspace *locked = workspace;
    struct job_order order = {request->method->job, .params = request->params,
                              .hooks = {&request->caller, .interruptible = true, on_reading_event, (void *)&locked}};
    cleanup_job_reply struct job_reply reply = {0};
    r = workspace_job(workspace, &order, &reply, err);
    request->more_members = reply.result;
    reply.result = (struct buffer){0};
    if (locked)
        workspace_unlock(workspace);
    return r;
}

static int discard(struct request *request, struct workspace *workspace, struct error *err)
{
    cleanup_strv struct strv globs = {0};
    bool force = false;
    int r = REQUEST_DECODE(request, err, FIELD_STRV("include", &globs), FIELD_STRV("exclude", &globs),
                           FIELD_BOOL("force", &force), FIELD_STRING("revision", &(const char *){NULL}));
    if (r < 0)
        return r;
    json_object_object_del(request->params, "force");
    if (force)
        workspace_stop(workspace);

    if (globs.count > 0)
        r = workspace_rewrite(&request->caller, workspace, JOB_DISCARD, request->params, request->result, err);
    else
        r = workspace_discard(&request->caller, workspace, request->params, request->result, err);
    json_set_bool(request->result, "removed", globs.count == 0);
    return r;
}

static int act_on_workspace(struct request *request, struct error *err)
{
    const char *id = NULL;
    cleanup_workspace struct workspace *workspace = NULL;
    int r = REQUEST_TAKE(request, err, FIELD_STRING("workspace", &id, .required = true),
                         FIELD_BOOL("progress", &request->wants_progress));
    if (r == 0)
        r = workspace_find(&request->caller, id, &workspace, err);
    if (r != 0)
        return r;
    json_set_string(request->result, "workspace", id);

    switch (request->method->job) {
    case JOB_APPLY:
        return workspace_apply(&request->caller, workspace, request->params, request->result, err);
    case JOB_DISCARD:
        return discard(request, workspace, err);
    case JOB_CHECKPOINT:
        return workspace_rewrite(&request->caller, workspace, JOB_CHECKPOINT, request->params, request->result, err);
    case JOB_ROLLBACK:
        r = workspace_rewrite(&request->caller, workspace, JOB_ROLLBACK, request->params, request->result, err);
        return r < 0 ? r : workspace_describe(workspace, request->result, err);
    default:
        return read_changes(request, workspace, err);
    }
}

/* Undo and redo alone can name a workspace that is gone, and then work on a copy made from its row. */
static int find_even_if_gone(const struct caller *caller, const char *id, struct workspace **ret, struct error *err)
{
    if (workspace_find(caller, id, ret, NULL) == 0)
        return 0;

    cleanup_workspace struct workspace *stored = NULL;
    int r = workspace_load(id, &stored, err);
    if (r < 0)
        return r;
    if (!stored || stored->applied_at == 0) {
        error_raise(err, ERROR_NOT_FOUND, "there is no apply to undo or redo for %.900s", id);
        return error_hint(err, "an apply can be undone until retention ends");
    }
    if ((r = workspace_check_loaded(stored, err)) < 0)
        return r;
    workspace_set_state(stored, WORKSPACE_GONE);
    workspace_touch(stored, caller);
    *ret = TAKE_PTR(stored);
    return 0;
}

static int reverse(struct request *request, struct error *err)
{
    const char *id = NULL;
    cleanup_free char *source = NULL;
    int r = REQUEST_TAKE(request, err, FIELD_STRING("workspace", &id), FIELD_PATH("source", &source),
                         FIELD_BOOL("progress", &request->wants_progress));
    if (r == 0 && (id != NULL) == (source != NULL))
        r = error_raise(err, ERROR_INVALID_PARAMS, "give exactly one of params.workspace and params.source");
    if (r < 0)
        return r;

    enum job_kind kind = request->method->job;
    cleanup_job_reply struct job_reply found = {0};
    if (source) {
        cleanup_free char *filed = source_filed_name(&request->caller, source);
        struct job_order order = {JOB_STORE_FIND_REVERSAL, {.reversal = {kind == JOB_REDO}}, .source = filed};
        r = user_job(&request->caller, &order, &found, err);
    }
    cleanup_workspace struct workspace *workspace = NULL;
    if (r == 0)
        r = find_even_if_gone(&request->caller, id ?: found.workspace, &workspace, err);
    if (r != 0)
        return r;
    json_set_string(request->result, "workspace", workspace->id);
    return workspace_reverse(&request->caller, workspace, kind, request->params, request->result, err);
}

const struct method change_methods[] = {
    {"workspace.changes", act_on_workspace, JOB_CHANGES},
    {"workspace.diff", act_on_workspace, JOB_DIFF},
    {"workspace.export", act_on_workspace, JOB_EXPORT},
    {"workspace.apply", act_on_workspace, JOB_APPLY},
    {"workspace.discard", act_on_workspace, JOB_DISCARD},
    {"workspace.checkpoint", act_on_workspace, JOB_CHECKPOINT},
    {"workspace.rollback", act_on_workspace, JOB_ROLLBACK},
    {"workspace.undo", reverse, JOB_UNDO},
    {"workspace.redo", reverse, JOB_REDO},
    {0},
};
