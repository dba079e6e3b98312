/* Backend host: no confinement. The command still runs as the caller, in the workspace, and its whole tree ends with
 * it. */

#include <sys/prctl.h>

#include "backends/confine/host/in_place.h"
#include "backends/confine/path_calls.h"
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

/* Even here a masked file is missing from the copy, which a trace can tell. */
static int confine(struct sandbox *sandbox, struct error *err)
{
    if (!sandbox->plan.is_traced)
        return 0;
    struct filter filter = filter_begin(SCMP_ACT_ALLOW);
    path_calls_add_rules(&filter, true);
    cleanup_buffer struct buffer program = {0};
    int r = filter_finish(&filter, &program);
    if (r == 0)
        r = or_errno(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    cleanup_fd int listener = r < 0 ? r : seccomp_filter_listen(&program);
    return listener < 0 ? error_set(err, listener, "cannot trace the command")
                        : sandbox_send_listener(sandbox, listener, err);
}

const struct backend backend_host = {.prepare = prepare, .confine = confine};
