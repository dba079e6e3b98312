/* Policies as JSON: presets, the caller's keys, the administrator's ceiling, and the hash. */
#pragma once

#include "protocol/json.h"
#include "protocol/policy/policy.h"

/* `request` is an object, a preset's name, or NULL for the default. `ceiling` may be NULL. A request for more than
 * the ceiling allows is ERROR_POLICY_DENIED; what the request leaves unsaid is tightened to the ceiling. A ceiling
 * is known by its address, and so must not change. */
int policy_resolve(struct json_object *request, struct json_object *ceiling, struct policy *ret, struct error *err);
/* The same for a request that is JSON text. */
int policy_resolve_text(const char *request, struct json_object *ceiling, struct policy *ret, struct error *err);
/* Whether an administrator's ceiling is well-formed. */
int policy_ceiling_check(struct json_object *ceiling, struct error *err);
/* The full policy. Resolving it again, with no ceiling, gives the same policy and the same hash. */
struct json_object *policy_to_json(const struct policy *policy);
