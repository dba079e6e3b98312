/* All of daemon/init that runs with privilege: it starts with the launcher's credentials, and ends as the caller. */

#include "backends/confine/sandbox.h"
#include "backends/sys/privilege.h"
#include "daemon/init/init.h"

static int escalated_prepare(struct sandbox *sandbox, struct error *err)
{
    return privilege_become(&sandbox->plan.credentials, err);
}

static const struct backend escalated = {.prepare = escalated_prepare};

static const struct backend *const backends[BACKEND_COUNT] = {
    [BACKEND_NATIVE] = &backend_native,       [BACKEND_BWRAP] = &backend_bwrap, [BACKEND_LANDLOCK] = &backend_landlock,
    [BACKEND_CONTAINER] = &backend_container, [BACKEND_HOST] = &backend_host,
};

const struct backend *backend_for_plan(const struct plan *plan)
{
    return plan->kind == PLAN_ESCALATED ? &escalated : backends[plan->backend];
}

/* Root keeps its capabilities under the backends that do not confine it. */
static bool is_caller(const struct credentials *caller)
{
    struct capabilities left;
    return getuid() == caller->uid && geteuid() == caller->uid &&
           (caller->uid == 0 || (capabilities_read(&left) == 0 && left.permitted == 0));
}

void init_run(struct sandbox *sandbox)
{
    const struct plan *plan = &sandbox->plan;
    if (plan->kind != PLAN_ESCALATED)
        limiter_prepare(&sandbox->limiter, &plan->limits, sandbox->cgroup, plan->credentials.uid);
    struct error err = {0};
    int r = sandbox->backend->prepare(sandbox, &err);
    if (r >= 0 && !is_caller(&plan->credentials))
        r = error_raise(&err, ERROR_INTERNAL, "backend %s did not become the caller", backend_names[plan->backend]);
    if (r < 0)
        sandbox_fail(sandbox, &err);
    fd_list_close(&sandbox->handles);
    init_continue(sandbox);
}
