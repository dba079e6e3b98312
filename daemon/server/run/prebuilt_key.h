/* The key of a one-shot run: all that goes into its workspace and its sandbox, but for the command and the values of
 * the variables that have no say in the view. Runs with equal keys can use each other's prebuilt sandboxes. */
#pragma once

#include "daemon/server/run/run.h"
#include "daemon/server/workspace/lifecycle.h"

struct prebuilt_key {
    struct buffer bytes; /* all the rest, for comparing */
    struct credentials credentials;
    struct policy workspace_policy;
    struct policy policy; /* the same, with the run's `allow_net` */
    struct strv env;
    struct strv view_variables;
    char *cwd;
    struct sandbox_spec spec; /* of a prebuilt sandbox; points at the above, and lacks its streams */
    struct workspace *model;  /* once a prebuilt sandbox is ordered: of the run that has ended */
};

/* NULL for a run that no sandbox can be built for in advance. */
struct prebuilt_key *prebuilt_key_of_run(const struct caller *caller, const struct workspace_spec *wanted,
                                         const struct run_spec *run);
void prebuilt_key_release(struct prebuilt_key **pointer);
