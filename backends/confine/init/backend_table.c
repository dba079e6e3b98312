#include "backends/confine/init/sandbox.h"
#include "backends/confine/native/native.h"
#include "backends/sys/privilege.h"

static int escalated_prepare(struct sandbox *sandbox, struct error *err)
{
    return privilege_become(&sandbox->plan.credentials, err);
}

static const struct backend escalated = {.prepare = escalated_prepare};

static const struct backend *const backends[BACKEND_COUNT] = {
    [BACKEND_NATIVE] = &backend_native,
};

const struct backend *backend_for_plan(const struct plan *plan)
{
    return plan->kind == PLAN_ESCALATED ? &escalated : backends[plan->backend];
}
