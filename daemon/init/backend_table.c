#include "backends/confine/bwrap/bwrap.h"
#include "backends/confine/container/container.h"
#include "backends/confine/host/host.h"
#include "backends/confine/landlock/landlock.h"
#include "backends/confine/native/native.h"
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
