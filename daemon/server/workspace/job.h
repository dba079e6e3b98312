/* Gives jobs (protocol/wire/jobs.h) to a caller's worker. Every call here waits. */
#pragma once

#include "daemon/server/workspace/workspace.h"

struct job_order {
    enum job_kind kind;
    union job_arguments arguments; /* borrowed, like all that follows */
    struct json_object *params;    /* the client's; may be NULL */
    struct job_hooks hooks;
    const struct fd_list *extra_fds;

    /* Each of these, when set, replaces what the workspace would give. */
    const struct policy *policy;
    const char *source;
    const char *home;
    enum store_kind store; /* counts only without a workspace */
};

/* As whoever keeps the workspace's mount, else as the caller of the hooks, else as the workspace's latest. Takes no
 * lock. `ret` may be NULL. */
int workspace_job(struct workspace *workspace, const struct job_order *order, struct job_reply *ret, struct error *err);
/* A job that concerns no workspace. */
int user_job(const struct caller *caller, const struct job_order *order, struct job_reply *ret, struct error *err);
/* Adds the members of the reply's public result, which a failed job lacks, to `out`. */
void job_reply_merge(const struct job_reply *reply, struct json_object *out);

enum store_kind workspace_store_kind(const struct workspace *workspace);

/* HOME in `inherit_env` if it is absolute, else `fallback` if there is one, else the user's own. May be NULL. */
const char *home_choose(const struct strv *inherit_env, const char *fallback);

/* Finds out, as the caller, whether `path` can be a source, and fills `out->source`. */
int source_examine(const struct caller *caller, const char *path, const char *home, struct job_reply *out,
                   struct error *err);
/* The name under which workspaces and runs of `path` are filed: canonical if it still exists, else as it is. */
char *source_filed_name(const struct caller *caller, const char *path);
