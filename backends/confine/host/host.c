/* Backend host: no confinement. The command still runs as the caller, in the workspace, and its whole tree ends with
 * it. */

#include "backends/confine/host/in_place.h"
#include "backends/sys/privilege.h"

static int prepare(struct sandbox *sandbox, struct error *err)
{
    int r = privilege_become(&sandbox->plan.credentials, err);
    if (r >= 0)
        r = in_place_locate(sandbox, err);
    if (r < 0)
        return r;
    /* The command's ports are the host's already, and it needs no proxy to get out. */
    if (sandbox->plan.publishes || sandbox->plan.network == NETWORK_ALLOWLIST)
        strv_add(&sandbox->ready.warnings, "backend host leaves the network as it is");
    return 0;
}

const struct backend backend_host = {.prepare = prepare};
