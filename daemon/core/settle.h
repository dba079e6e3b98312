/* The steps that rewrite a workspace's layers or its source. Each ends the session first, or answers ERROR_BUSY.
 * `params` are the client's, for the worker to check; `ret` gets the worker's result. Every call here waits. */
#pragma once

#include "daemon/core/workspace.h"

/* Any such job that leaves the source alone: discard with globs, checkpoint, rollback. */
int workspace_rewrite(const struct caller *caller, struct workspace *workspace, const char *method,
                      struct json_object *params, struct json_object **ret, struct error *err);
int workspace_apply(const struct caller *caller, struct workspace *workspace, struct json_object *params,
                    struct json_object **ret, struct error *err);
/* The workspace may be gone. */
int workspace_undo(const struct caller *caller, struct workspace *workspace, struct json_object *params,
                   struct json_object **ret, struct error *err);
/* Removes the workspace with all that it holds. */
int workspace_discard(const struct caller *caller, struct workspace *workspace, struct json_object **ret,
                      struct error *err);

/* Finishes or rolls back the apply or undo that a death interrupted. With the lock held. */
int workspace_recover_apply(struct workspace *workspace, struct error *err);

/* The summary of no changes. */
struct json_object *summary_new_empty(void);
