/* The daemon's side: one workspace, under the policy of the server's flags. Tools name no workspace, policy or
 * variable of their own, so nothing that a model sends can reach those params. */
#pragma once

#include "client/sbxctl/mcp/channel.h"
#include "client/sbxctl/target.h"

struct session {
    struct cli *cli; /* its `err` holds the latest failure */
    struct channel *channel;
    const struct strv *env; /* the -e options */

    /* The request that makes the workspace, or finds it, and sets its policy. */
    const char *setup_method;
    struct json_object *setup;

    char *workspace;
    char *shell;              /* NULL until the first command */
    char *cwd;                /* where the shell last was, or NULL */
    struct json_object *jobs; /* the background runs started here: by id, the cursor in their output */
};

/* Reads the flags' policy, once, and sets the workspace up. `hosts` are the --allow-net options. */
int session_open(struct session *session, struct target *target, const struct strv *hosts);
/* Ends the shell. Background runs end with the connection. */
void session_close(struct session *session);
/* Before each tool: the person may have discarded the workspace or changed its policy, or the daemon restarted. */
int session_refresh(struct session *session);

/* New params that hold the workspace's id. */
struct json_object *session_params(const struct session *session);
/* Both take ownership of `params`; `ret` may be NULL. session_wait() is for a request that only waits: it returns
 * -ECANCELED, and leaves the request behind, as soon as the tool call is unwanted. */
int session_call(struct session *session, const char *method, struct json_object *params, struct json_object **ret);
int session_wait(struct session *session, const char *method, struct json_object *params, struct json_object **ret);
