/* The steps that rewrite a workspace's layers or its source.
 * `params` are the client's, for the worker to check; `out` gets the members of the worker's result. Every call here
 * waits. */
#pragma once

#include "daemon/server/workspace/workspace.h"
#include "protocol/wire/jobs.h"

/* Takes the lock for a job of this kind. Layers can be copied beside live processes in every workspace, but changed
 * only under a kept mount; elsewhere this is session_lock_quiet(). With no session afterwards, nothing is mounted. */
int workspace_lock_to(enum job_kind kind, const struct caller *caller, struct workspace *workspace, struct error *err);

/* Any such job that leaves the source alone: discard with globs, checkpoint, rollback, revert, resolve. */
int workspace_rewrite(const struct caller *caller, struct workspace *workspace, enum job_kind kind,
                      struct json_object *params, struct json_object *out, struct error *err);
int workspace_apply(const struct caller *caller, struct workspace *workspace, struct json_object *params,
                    struct json_object *out, struct error *err);
/* JOB_UNDO or JOB_REDO. The workspace may be gone. */
int workspace_reverse(const struct caller *caller, struct workspace *workspace, enum job_kind kind,
                      struct json_object *params, struct json_object *out, struct error *err);
/* Removes the workspace with all that it holds, unless its changes are no longer those of `params.revision`. */
int workspace_discard(const struct caller *caller, struct workspace *workspace, struct json_object *params,
                      struct json_object *out, struct error *err);

/* Finishes or rolls back the apply or undo that a death interrupted. With the lock held. */
int workspace_recover_apply(struct workspace *workspace, struct error *err);

/* The summary of no changes. */
struct json_object *summary_new_empty(void);
