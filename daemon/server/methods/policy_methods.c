/* The methods that answer questions about a policy, and the one that sets a default. */

#include "daemon/server/methods/request.h"
#include "daemon/server/workspace/default_policy.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "protocol/policy/json/policy_json.h"

/* The policy that was given, else the workspace's, else the default. All three may be NULL. */
static int choose_policy(struct json_object *given, struct workspace *workspace, const char *source, struct policy *ret,
                         struct error *err)
{
    if (given)
        return policy_resolve(given, service.config.ceiling, ret, err);
    if (workspace && workspace->policy_choice == POLICY_WAS_NAMED)
        return workspace_run_policy(workspace, NULL, ret, err);
    return default_policy_resolve(workspace ? workspace->source : source, ret, err);
}

static int resolve(struct request *request, struct error *err)
{
    struct json_object *given = NULL;
    const char *workspace_id = NULL;
    cleanup_free char *path = NULL;
    cleanup_workspace struct workspace *workspace = NULL;
    int r = REQUEST_DECODE(request, err, FIELD_ANY("policy", &given), FIELD_STRING("workspace", &workspace_id),
                           FIELD_PATH("source", &path));
    if (r == 0 && workspace_id && path)
        r = error_raise(err, ERROR_INVALID_PARAMS, "give at most one of params.workspace and params.source");
    if (r == 0 && workspace_id)
        r = workspace_find(&request->caller, workspace_id, &workspace, err);
    if (r == 0 && path && path[0] != '/')
        r = error_raise(err, ERROR_INVALID_PATH, "the source must be an absolute path, not \"%s\"", path);
    if (r < 0)
        return r;

    cleanup_free char *source = path ? source_filed_name(&request->caller, path) : NULL;
    cleanup_policy struct policy policy = {0};
    r = choose_policy(given, workspace, source, &policy, err);
    if (r < 0)
        return r;
    enum policy_origin origin = given       ? POLICY_OF_REQUEST
                                : workspace ? workspace_policy_origin(workspace)
                                            : default_policy_origin(source);
    json_set_string(request->result, "origin", policy_origin_names[origin]);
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
    if (r == 0 && workspace_id)
        r = workspace_find(&request->caller, workspace_id, &workspace, err);
    if (r < 0)
        return r;

    if (workspace && env.count == 0)
        strv_extend(&env, &workspace->inherit_env);
    const char *home = home_choose(&env, workspace ? workspace->home : NULL);
    cleanup_job_reply struct job_reply found = {0};
    if (path && (r = source_examine(&request->caller, path, home, &found, err)) < 0)
        return r;

    cleanup_policy struct policy policy = {0};
    r = choose_policy(given, workspace, found.source.path, &policy, err);
    if (r < 0)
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

/* A source that has vanished can still lose its policy. */
static int name_source(const struct caller *caller, const char *path, bool must_exist, char **ret, struct error *err)
{
    if (!must_exist && path[0] == '/') {
        *ret = source_filed_name(caller, path);
        return 0;
    }
    cleanup_job_reply struct job_reply found = {0};
    int r = source_examine(caller, path, NULL, &found, err);
    if (r == 0)
        r = service_check_source(found.source.path, err);
    if (r == 0)
        *ret = TAKE_PTR(found.source.path);
    return r;
}

static int set_default(struct request *request, struct error *err)
{
    struct json_object *given = NULL;
    cleanup_free char *path = NULL;
    cleanup_free char *source = NULL;
    int r = REQUEST_DECODE(request, err, FIELD_PATH("source", &path), FIELD_ANY("policy", &given));
    if (r == 0 && path)
        r = name_source(&request->caller, path, given != NULL, &source, err);
    if (r == 0)
        r = default_policy_set(source, given, err);
    if (r < 0)
        return r;

    json_set_string(request->result, "source", source);
    json_set_string(request->result, "origin", policy_origin_names[default_policy_origin(source)]);
    /* What is left after an unset may be beyond today's ceiling. */
    cleanup_policy struct policy policy = {0};
    bool is_allowed = default_policy_resolve(source, &policy, &(struct error){0}) == 0;
    json_set(request->result, "policy", is_allowed ? policy_to_json(&policy) : NULL);
    json_set_string(request->result, "policy_hash", is_allowed ? policy.hash : NULL);
    return 0;
}

const struct method policy_methods[] = {
    {"policy.set_default", set_default},
    {"policy.resolve", resolve},
    {"policy.check_path", ask_worker, JOB_CHECK_PATH},
    {"policy.masks", ask_worker, JOB_MASKS},
    {0},
};
