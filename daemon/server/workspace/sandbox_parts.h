/* What the files that make up a sandbox share. */
#pragma once

#include "daemon/server/workspace/sandbox.h"

/* sandbox.c: whether it shares the host's view of the daemon's socket. */
bool sandbox_is_exposed(const struct sandbox *sandbox);

/* sandbox_plan.c */
void sandbox_environment(const char *source, const struct sandbox_spec *spec, struct strv *out);
/* The variables of struct view_request. Either list may be NULL. */
void sandbox_view_variables(const struct policy *policy, const struct strv *inherit_env, const struct strv *env,
                            struct strv *out);
/* Fills all but `variables`. */
void sandbox_view_request(enum backend_id backend, struct view_request *out);
/* Sends the plan to the launcher and returns the control socket. */
int sandbox_launch(const struct caller *caller, const struct sandbox *sandbox, const struct sandbox_spec *spec,
                   struct error *err);

/* audit.c: the audit that the evidence supports, or ERROR_UNAVAILABLE when that is less than the policy requires. Adds
 * to the evidence what the view says, and sets `closes_sockets`. */
int audit_from_evidence(struct sandbox *sandbox, const struct policy *policy, struct evidence *evidence, char **ret,
                        struct error *err);
/* Rewrites the text `*audit` for a sandbox that has been put under `policy` while alive. `key` gets its hash. */
void audit_note_policy(char **audit, const char *key, const struct policy *policy);
