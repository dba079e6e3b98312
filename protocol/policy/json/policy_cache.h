/* The policies that were resolved last. Every run and every job names its policy, and it is nearly always the same.
 * Safe from several threads, as long as they give no ceiling. */
#pragma once

#include "protocol/json.h"
#include "protocol/policy/policy.h"

/* `request` is JSON text. A ceiling is known by its address, and so must not change. */
bool policy_cache_get(const char *request, struct json_object *ceiling, struct policy *ret);
void policy_cache_put(const char *request, struct json_object *ceiling, const struct policy *policy);
