/* What every tool works with: the connection to the daemon, and one workspace, under the policy of the server's flags.
 * Tools name no workspace, policy or variable of their own, so nothing that a model sends can reach those params. */
#pragma once

#include "client/sbxctl/mcp/denials.h"
#include "client/sbxctl/mcp/peer.h"
#include "client/sbxctl/target.h"

struct tool_context {
    struct cli *cli; /* its `err` holds the latest failure */
    struct mcp_peer *peer;

    /* The request that makes the workspace, or finds it, and sets its policy. */
    const char *setup_method;
    struct json_object *setup;

    char *workspace;
    struct json_object *policy; /* its policy, filled in */
    struct denials denials;     /* of the running call */
    char *shell;                /* NULL until the first command */
    char *cwd;                  /* where the shell last was, or NULL */
    struct json_object *jobs;   /* the background runs started here: by id, the cursor in their output */
};

/* Reads the flags' policy, once, and sets the workspace up. Gives the daemon's description of it. */
struct json_object *context_open(struct tool_context *context);
/* Ends the shell. Background runs end with the connection. */
void context_close(struct tool_context *context);
/* Before each tool: the person may have discarded the workspace or changed its policy, or the daemon restarted. */
int context_refresh(struct tool_context *context);

/* New params that hold the workspace's id. */
struct json_object *context_params(const struct tool_context *context);
/* Both take ownership of `params`; `ret` may be NULL. context_wait() is for a request that only waits: it returns
 * -ECANCELED, and leaves the request behind, as soon as the tool call is unwanted. */
int context_call(struct tool_context *context, const char *method, struct json_object *params,
                 struct json_object **ret);
int context_wait(struct tool_context *context, const char *method, struct json_object *params,
                 struct json_object **ret);
