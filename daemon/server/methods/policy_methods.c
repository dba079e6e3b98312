/* The methods that answer questions about a policy. */

#include "daemon/server/methods/request.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "protocol/policy/json/policy_json.h"

/* The policy that was given, else the workspace's, else the default. */
static int choose_policy(const struct caller *caller, struct json_object *given, const char *workspace_id,
                         struct workspace **ret_workspace, struct policy *ret, struct error *err)
{
    int r = workspace_id ? workspace_find(caller, workspace_id, ret_workspace, err) : 0;
    if (r < 0)
        return r;
    return workspace_id && !given ? workspace_run_policy(*ret_workspace, NULL, ret, err)
                                  : policy_resolve(given, service.config.ceiling, ret, err);
}

static int resolve(struct request *request, struct error *err)
{
    struct json_object *given = NULL;
    const char *workspace_id = NULL;
    cleanup_workspace struct workspace *workspace = NULL;
    cleanup_policy struct policy policy = {0};
    int r = REQUEST_DECODE(request, err, FIELD_ANY("policy", &given), FIELD_STRING("workspace", &workspace_id));
    if (r == 0)
        r = choose_policy(&request->caller, given, workspace_id, &workspace, &policy, err);
    if (r < 0)
        return r;

    struct json_object *full = policy_to_json(&policy);
    json_merge(request->result, full);
    json_set_string(request->result, "hash", policy.hash);
    json_set(request->result, "policy", full);
    return 0;
}

/* The client's variables decide which entries of its home are visible. */
static int ask_worker(struct request *request, struct error *err)
{
    struct json_object *given = NULL;
    const char *workspace_id = NULL;
    cleanup_free char *path = NULL;
    cleanup_strv struct strv env = {0};
    int r = REQUEST_TAKE(request, err, FIELD_ANY("policy", &given), FIELD_STRING("workspace", &workspace_id),
                         FIELD_PATH("source", &path), FIELD_ENV("inherit_env", &env));
    if (r == 0 && (workspace_id != NULL) == (path != NULL))
        r = error_raise(err, ERROR_INVALID_PARAMS, "give exactly one of params.workspace and params.source");
    cleanup_workspace struct workspace *workspace = NULL;
    cleanup_policy struct policy policy = {0};
    if (r == 0)
        r = choose_policy(&request->caller, given, workspace_id, &workspace, &policy, err);
    if (r < 0)
        return r;

    if (workspace && env.count == 0)
        strv_extend(&env, &workspace->inherit_env);
    const char *home = home_choose(&env, workspace ? workspace->home : NULL);
    cleanup_job_reply struct job_reply found = {0};
    if (path && (r = source_examine(&request->caller, path, home, &found, err)) < 0)
        return r;

    /* The answers are those of the backend that can render any view. */
    CLEANUP(view_request_free) struct view_request view = {0};
    sandbox_view_request(BACKEND_NATIVE, &view);
    sandbox_view_variables(&policy, &env, NULL, &view.variables);
    struct job_order order = {
        .kind = request->method->job,
        .arguments.check_path = {view},
        .params = request->params,
        .hooks = {&request->caller, .interruptible = true},
        .policy = &policy,
        .source = workspace ? workspace->source : found.source.path,
        .home = home,
    };
    cleanup_job_reply struct job_reply reply = {0};
    r = user_job(&request->caller, &order, &reply, err);
    job_reply_merge(&reply, request->result);
    return r;
}

const struct method policy_methods[] = {
    {"policy.resolve", resolve},
    {"policy.check_path", ask_worker, JOB_CHECK_PATH},
    {"policy.masks", ask_worker, JOB_MASKS},
    {0},
};
