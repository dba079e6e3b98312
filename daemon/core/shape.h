/* The shape of a one-shot run: all that goes into its workspace and its sandbox, but for the command and the values of
 * the variables that have no say in what a sandbox shows. Runs of one shape can use each other's sandboxes. */
#pragma once

#include "daemon/core/lifecycle.h"
#include "daemon/core/run.h"

struct shape {
    struct buffer key; /* equal for equal shapes */
    struct credentials credentials;
    struct policy workspace_policy;
    struct policy policy; /* the same, with the run's `allow_net` */
    struct strv env;
    char *cwd;
    struct sandbox_spec spec; /* of a standby; points at the above, and lacks its streams */
};

/* NULL for a run that no sandbox can be built for in advance. */
struct shape *shape_of_run(const struct caller *caller, const struct workspace_wish *wish, const struct run_spec *run);
void shape_release(struct shape **pointer);
