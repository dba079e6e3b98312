/* The methods on a workspace's pending changes. The worker does the work and checks the params that are its own. */

#include "daemon/server/methods/request.h"
#include "daemon/server/run/stop.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/workspace_ops.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

/* `context` points to the locked workspace, and to NULL once the job has said that it needs it no longer. */
static void on_reading_event(void *context, enum job_message type, struct json_object *content)
{
    (void)content;
    struct workspace **locked = context;
    if (type == JOB_EVENT_RELEASED && *locked)
        workspace_unlock(TAKE_PTR(*locked));
}

/* Gives the id of the workspace that a point's name may mean, with its changes on record. The worker prefers a
 * checkpoint, a step or a run of that name. */
static int find_point(struct request *request, struct workspace *workspace, const char *key, char **ret,
                      struct error *err)
{
    const char *name = json_get_string(request->params, key);
    const struct workspace *named = name ? workspace_named(workspace->source, name) : NULL;
    cleanup_workspace struct workspace *other = NULL;
    if (!name || workspace_find(&request->caller, named ? named->id : name, &other, NULL) < 0)
        return 0;
    if (!string_equal(other->source, workspace->source) || other->memory != workspace->memory ||
        workspace_store_kind(other) != workspace_store_kind(workspace) || other->mode == MODE_DIRECT) {
        error_raise(err, ERROR_INVALID_PARAMS, "%s has another source than %s, or keeps its layers elsewhere",
                    other->id, workspace->id);
        return error_hint(err, "a workspace can be compared with its forks, and with others of its source and backend");
    }
    int r = workspace_lock(other, err);
    if (r < 0)
        return r;
    LOCK_KEEP(&other->lock);
    *ret = xstrdup(other->id);
    return workspace_job(other, &(struct job_order){JOB_STAGE_STATUS, .hooks.caller = &request->caller}, NULL, err);
}

/* The result may be large, so it is passed on as text. */
static int read_changes(struct request *request, struct workspace *workspace, struct error *err)
{
    cleanup_free char *from = NULL;
    cleanup_free char *to = NULL;
    int r = find_point(request, workspace, "from", &from, err) ?: find_point(request, workspace, "to", &to, err) ?: workspace_lock(workspace, err);
    if (r < 0)
        return r;
    struct workspace *locked = workspace;
    struct job_order order = {request->method->job,
                              {.points = {from, to}},
                              .params = request->params,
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
    cleanup_strv struct strv required = {0};
    bool force = false;
    int r = REQUEST_DECODE(request, err, FIELD_STRV("include", &globs), FIELD_STRV("exclude", &globs),
                           FIELD_STRV("require", &required), FIELD_BOOL("force", &force),
                           FIELD_STRING("revision", &(const char *){NULL}));
    if (r == 0 && required.count > 0 && globs.count == 0)
        r = error_raise(err, ERROR_INVALID_PARAMS, "params.require needs params.include or params.exclude");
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

static int roll_back(struct request *request, struct workspace *workspace, struct error *err)
{
    int r = workspace_rewrite(&request->caller, workspace, JOB_ROLLBACK, request->params, request->result, err);
    cleanup_json struct json_object *warnings = json_object_get(json_get(request->result, "warnings"));
    if (r == 0 && (r = workspace_describe(workspace, request->result, err)) == 0)
        json_extend(json_get(request->result, "warnings"), warnings);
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
    case JOB_REVERT:
    case JOB_RESOLVE:
        return workspace_rewrite(&request->caller, workspace, request->method->job, request->params, request->result,
                                 err);
    case JOB_ROLLBACK:
        return roll_back(request, workspace, err);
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
    {"workspace.history", act_on_workspace, JOB_HISTORY},
    {"workspace.revert", act_on_workspace, JOB_REVERT},
    {"workspace.resolve", act_on_workspace, JOB_RESOLVE},
    {"workspace.undo", reverse, JOB_UNDO},
    {"workspace.redo", reverse, JOB_REDO},
    {0},
};
