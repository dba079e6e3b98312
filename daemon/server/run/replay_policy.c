#include "daemon/server/run/replay_policy.h"

#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/policy/host_rule.h"
#include "protocol/policy/json/policy_json.h"

int replay_policy_make(const struct policy *original, struct policy *ret, struct error *err)
{
    cleanup_policy struct policy harmless = policy_copy(original);
    strv_extend(&harmless.read, &harmless.write);
    strv_free(&harmless.write);
    strv_free(&harmless.devices);
    strv_free(&harmless.network_allow);
    harmless.network = NETWORK_NONE;
    harmless.publish_count = 0;
    harmless.ssh_agent = false;
    /* Where these cannot be enforced, the replay does not start. */
    harmless.require[DIMENSION_FILESYSTEM] = REQUIRE_REQUIRED;
    harmless.require[DIMENSION_PROCESS] = REQUIRE_REQUIRED;
    harmless.require[DIMENSION_NETWORK] = REQUIRE_REQUIRED;

    cleanup_json struct json_object *request = policy_to_json(&harmless);
    return policy_resolve(request, service.config.ceiling, ret, err);
}

/* A name that was only looked up has no port, and any entry for it would have let that succeed. */
static bool allows_host(const struct policy *policy, const char *target)
{
    struct endpoint wanted;
    if (policy->network != NETWORK_ALLOWLIST || endpoint_parse(target, strlen(target), &wanted) < 0)
        return policy->network == NETWORK_HOST;
    return (wanted.port != 0 ? host_rules_allow : host_rules_name)(&policy->network_allow, &wanted);
}

/* Links, hidden paths and secrets all have a say in what a `write` path opens, so the view is asked. */
static bool allows_path(const struct policy *policy, const struct replay_place *place, const char *path,
                        const char *access)
{
    cleanup_json struct json_object *params = json_new_object_with("path", path);
    json_set_string(params, "access", access);
    CLEANUP(view_request_free) struct view_request view = {0};
    sandbox_view_request(BACKEND_NATIVE, &view);
    strv_extend(&view.variables, place->view_variables);
    struct job_order order = {
        .kind = JOB_CHECK_PATH,
        .arguments.check_path = {view},
        .params = params,
        .hooks = {place->caller, .interruptible = true},
        .policy = policy,
        .source = place->source,
        .home = place->home,
    };
    cleanup_job_reply struct job_reply reply = {0};
    if (user_job(place->caller, &order, &reply, &(struct error){0}) < 0)
        return false;
    cleanup_json struct json_object *answer = json_parse_object(buffer_string(&reply.result));
    return json_get_bool(answer, "allowed");
}

bool replay_policy_caused(const struct policy *original, const struct replay_place *place, struct json_object *denial)
{
    const char *kind = json_get_string(denial, "kind");
    cleanup_free char *target = json_get_path(denial, "target");
    if (!target)
        return false;
    if (original->ssh_agent && json_string_is(denial, "allow", "--ssh-agent"))
        return true;
    if (string_equal(kind, "host"))
        return allows_host(original, target);
    if (!string_equal(kind, "read") && !string_equal(kind, "write"))
        return false;
    if (path_is_within_any(target, &original->devices))
        return true;
    bool lost_paths = original->write.count > 0 || original->devices.count > 0;
    return lost_paths && !path_is_within(target, place->source) && allows_path(original, place, target, kind);
}
