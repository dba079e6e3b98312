/* The policies that hold where a request names none: a source's, else the user's, else the built-in one. They are kept
 * as the user gave them, and put under the ceiling whenever they are used. All are in memory; the database follows. */
#pragma once

#include "daemon/server/workspace/workspace.h"

#define LIMIT_DEFAULT_POLICIES 4096
#define LIMIT_DEFAULT_POLICIES_BYTES (16L * 1024 * 1024) /* of all together */

enum policy_origin {
    POLICY_OF_REQUEST,
    POLICY_OF_WORKSPACE,
    POLICY_OF_SOURCE,
    POLICY_OF_USER,
    POLICY_BUILT_IN,
};

/* The public names, indexed by the enum; ends with NULL. */
extern const char *const policy_origin_names[];

/* In these four `source` is canonical, or NULL for the user's default. */
enum policy_origin default_policy_origin(const char *source);
/* As it was given: a new reference, or NULL for the built-in one. */
struct json_object *default_policy_request(const char *source);
/* Under today's ceiling. */
int default_policy_resolve(const char *source, struct policy *ret, struct error *err);
/* A NULL `request` unsets it. Workspaces that follow the default have the new one for what they start from now on;
 * their live processes are left as they are. Waits. */
int default_policy_set(const char *source, struct json_object *request, struct error *err);

enum policy_origin workspace_policy_origin(const struct workspace *workspace);
/* Gives a workspace that follows the default what that is now. */
void workspace_update_default(struct workspace *workspace);

/* At start-up; waits. */
int default_policies_load(struct error *err);
void default_policies_unload(void);
