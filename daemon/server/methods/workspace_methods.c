/* The methods that make, find and describe workspaces. */

#include "daemon/server/methods/run_request.h"
#include "daemon/server/run/live_policy.h"
#include "daemon/server/run/stop.h"
#include "daemon/server/workspace/default_policy.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/lifecycle.h"
#include "daemon/server/workspace/processes.h"
#include "daemon/server/workspace/workspace_ops.h"
#include "protocol/base/text.h"

int workspace_describe(struct workspace *workspace, struct json_object *out, struct error *err)
{
    cleanup_policy struct policy policy = {0};
    int r = workspace_stored_policy(workspace, &policy, err);
    if (r < 0)
        return r;

    json_set_string(out, "workspace", workspace->id);
    json_set_string(out, "source", workspace->source);
    json_set_string(out, "name", workspace->name);
    json_set_string(out, "mode", stage_mode_names[workspace->mode]);
    json_set_string(out, "backend", backend_names[workspace->backend]);
    json_set(out, "policy", json_new_verbatim(workspace->policy_text));
    json_set_string(out, "policy_hash", policy.hash);
    json_set_string(out, "policy_origin", policy_origin_names[workspace_policy_origin(workspace)]);
    json_set_bool(out, "shared_processes", workspace->shares_processes);
    json_set_int(out, "created_at", workspace->created_at);
    json_set_int(out, "used_at", workspace->used_at);
    json_set_string(out, "state", workspace_state_names[workspace->state]);
    json_set_bool(out, "pending", workspace->pending);

    struct json_object *live_runs = json_set_array(out, "live_runs");
    LIST_EACH (struct run, run, &user.runs, link)
        if (run->workspace == workspace && run_is_live(run))
            json_append(live_runs, json_new_text(run->id));

    struct json_object *warnings = json_set_array(out, "warnings");
    STRV_EACH (warning, &workspace->warnings)
        json_append(warnings, json_new_text(warning));
    struct error lost;
    if (workspace->state == WORKSPACE_LOST && workspace_check_ready(workspace, &lost) < 0)
        json_append(warnings, json_new_text(lost.message));
    return 0;
}

/* A client that has been given an id must find it again. */
static int save_and_describe(struct request *request, struct workspace *workspace, struct error *err)
{
    int r = workspace_save(workspace, DB_COMMITTED, err);
    if (r == 0)
        r = workspace_describe(workspace, request->result, err);
    strv_free(&workspace->warnings);
    return r;
}

static int create(struct request *request, struct error *err)
{
    cleanup_strv struct strv inherit_env = {0};
    struct workspace_spec wanted = {.inherit_env = &inherit_env};
    int r = REQUEST_DECODE(request, err, WORKSPACE_FIELDS(&wanted), FIELD_ENV("inherit_env", &inherit_env),
                           FIELD_INT("timeout_ms", &wanted.timeout_ms, 0, LONGEST_WAIT_MS),
                           FIELD_BOOL("default_policy", &wanted.default_policy),
                           FIELD_BOOL("progress", &request->wants_progress));
    cleanup_free char *source = wanted.source;
    if (r == 0 && !source)
        r = error_raise(err, ERROR_INVALID_PARAMS, "params.source is required");
    if (r == 0 && wanted.policy && wanted.default_policy)
        r = error_raise(err, ERROR_INVALID_PARAMS, "params.policy and params.default_policy exclude each other");
    if (r == 0 && inherit_env.count > 0)
        r = workspace_check_environment_room(err);
    if (r < 0)
        return r;

    cleanup_workspace struct workspace *workspace = NULL;
    r = workspace_obtain(&request->caller, &wanted, &workspace, err);
    if (r == 0 && inherit_env.count > 0)
        workspace_set_environment(workspace, &inherit_env);
    return r < 0 ? r : save_and_describe(request, workspace, err);
}

static int find_by_id_or_name(struct request *request, struct workspace **ret, struct error *err)
{
    const char *id = NULL;
    cleanup_free char *source = NULL;
    const char *name = "default";
    int r = REQUEST_DECODE(request, err, FIELD_STRING("workspace", &id), FIELD_PATH("source", &source),
                           FIELD_STRING("name", &name));
    if (r < 0)
        return r;
    if ((id != NULL) == (source != NULL))
        return error_raise(err, ERROR_INVALID_PARAMS, "give exactly one of params.workspace and params.source");
    if (id)
        return workspace_find(&request->caller, id, ret, err);

    cleanup_free char *filed = source_filed_name(&request->caller, source);
    const struct workspace *named = workspace_named(filed, name);
    if (!named)
        return error_raise(err, ERROR_NOT_FOUND, "%s has no workspace named '%.200s'", filed, name);
    return workspace_find(&request->caller, named->id, ret, err);
}

static int get(struct request *request, struct error *err)
{
    cleanup_workspace struct workspace *workspace = NULL;
    int r = find_by_id_or_name(request, &workspace, err);
    if (r < 0)
        return r;

    /* A workspace that is lost, or whose source has vanished, can still be described. */
    cleanup_job_reply struct job_reply reply = {0};
    struct error trouble;
    bool is_ready = workspace_lock(workspace, NULL) == 0;
    bool is_troubled =
        is_ready && workspace_job(workspace, &(struct job_order){JOB_STAGE_STATUS}, &reply, &trouble) < 0;
    if (is_ready)
        workspace_unlock(workspace);
    else if (workspace->state != WORKSPACE_LOST)
        return workspace_check_ready(workspace, err);

    workspace_list_processes(workspace, request->result);
    r = workspace_describe(workspace, request->result, err);
    json_set(request->result, "summary", summary_new_empty());
    json_set_array(request->result, "checkpoints");
    json_set_bool(request->result, "unsynced", false);
    job_reply_merge(&reply, request->result);
    if (r == 0 && is_troubled)
        json_append(json_get(request->result, "warnings"), json_new_text(trouble.message));
    return r;
}

static int list(struct request *request, struct error *err)
{
    cleanup_free char *source = NULL;
    const char *name = NULL;
    const char *cursor = NULL;
    int64_t limit = DEFAULT_PAGE_ITEMS;
    int64_t after = 0;
    int r = REQUEST_DECODE(request, err, FIELD_PATH("source", &source), FIELD_STRING("name", &name),
                           FIELD_INT("limit", &limit, 1, LIMIT_PAGE_ITEMS), FIELD_STRING("cursor", &cursor));
    if (r == 0)
        r = cursor_parse(cursor, &after, err);
    if (r < 0)
        return r;

    cleanup_free char *filed = source ? source_filed_name(&request->caller, source) : NULL;
    struct json_object *workspaces = json_set_array(request->result, "workspaces");
    bool more = false;
    LIST_EACH (struct workspace, workspace, &user.workspaces, link) {
        if (workspace->serial <= after || !workspace_is_visible(workspace) ||
            (filed && !string_equal(workspace->source, filed)) || (name && !string_equal(workspace->name, name)))
            continue;
        more = (int64_t)json_length(workspaces) == limit;
        if (more)
            break;
        struct json_object *entry = json_new_object();
        json_append(workspaces, entry);
        if ((r = workspace_describe(workspace, entry, err)) < 0)
            return r;
        after = workspace->serial;
    }
    cursor_set_next(request->result, more, after);
    return 0;
}

static int set_policy(struct request *request, struct error *err)
{
    const char *id = NULL;
    struct json_object *policy = NULL;
    bool wants_default = false;
    bool live = true;
    int r = REQUEST_DECODE(request, err, FIELD_STRING("workspace", &id, .required = true), FIELD_ANY("policy", &policy),
                           FIELD_BOOL("default_policy", &wants_default), FIELD_BOOL("live", &live));
    if (r == 0 && (policy != NULL) == wants_default)
        r = error_raise(err, ERROR_INVALID_PARAMS,
                        policy ? "params.policy and params.default_policy exclude each other"
                               : "params.policy is required");
    cleanup_workspace struct workspace *workspace = NULL;
    if (r == 0)
        r = workspace_find(&request->caller, id, &workspace, err);
    if (r < 0)
        return r;
    json_set_array(request->result, "ended");
    r = live ? workspace_impose_policy(workspace, policy, request->result, err)
             : workspace_set_policy(workspace, policy, err);
    return r < 0 ? r : workspace_describe(workspace, request->result, err);
}

static int fork_workspace(struct request *request, struct error *err)
{
    const char *id = NULL;
    const char *checkpoint = NULL;
    const char *name = NULL;
    bool keeps_home = false;
    int r = REQUEST_DECODE(request, err, FIELD_STRING("workspace", &id, .required = true),
                           FIELD_STRING("checkpoint", &checkpoint), FIELD_STRING("name", &name),
                           FIELD_BOOL("keep_home", &keeps_home));
    cleanup_workspace struct workspace *parent = NULL;
    cleanup_workspace struct workspace *child = NULL;
    if (r == 0)
        r = workspace_find(&request->caller, id, &parent, err);
    if (r == 0)
        r = workspace_fork(&request->caller, parent, checkpoint, name, keeps_home, &child, err);
    return r != 0 ? r : save_and_describe(request, child, err);
}

static int stop(struct request *request, struct error *err)
{
    const char *id = NULL;
    int r = REQUEST_DECODE(request, err, FIELD_STRING("workspace", &id, .required = true));
    cleanup_workspace struct workspace *workspace = NULL;
    if (r == 0)
        r = workspace_find(&request->caller, id, &workspace, err);
    if (r < 0)
        return r;
    json_set_string(request->result, "workspace", workspace->id);
    workspace_list_processes(workspace, request->result);
    workspace_stop(workspace);
    return 0;
}

const struct method workspace_methods[] = {
    {"workspace.create", create},
    {"workspace.get", get},
    {"workspace.list", list},
    {"workspace.set_policy", set_policy},
    {"workspace.fork", fork_workspace},
    {"workspace.stop", stop},
    {0},
};
