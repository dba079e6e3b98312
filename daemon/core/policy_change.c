#include "daemon/core/policy_change.h"

#include "daemon/policy/policy_json.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

int workspace_set_policy(struct workspace *workspace, struct json_object *request, struct error *err)
{
    CLEANUP(policy_free) struct policy policy = {0};
    int r = workspace_check_ready(workspace, err);
    if (r == 0)
        r = policy_resolve(request, service.config.ceiling, &policy, err);
    if (r < 0)
        return r;
    if (string_equal(policy.text, workspace->policy_text))
        return 0;

    struct choice_request shape = {
        .backend = workspace->backend,
        .mode = workspace->mode,
        .policy = &policy,
        .allowed_backends = service.config.allowed_backends,
    };
    r = choice_make(service.features, &shape, &(struct choice){0}, err);
    if (r < 0)
        return r;
    free(workspace->policy_text);
    workspace->policy_text = TAKE_PTR(policy.text);
    return workspace_save(workspace, STORE_COMMITTED, err);
}
