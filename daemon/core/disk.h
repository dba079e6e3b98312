/* Disk use and its three bounds: a policy's layer_bytes, a user's quota, and the reserve of the state's disk.
 * Measuring is the worker's job, so these calls wait. */
#pragma once

#include "daemon/core/workspace.h"

/* -1 when the worker cannot tell. */
int64_t disk_used_by_workspace(struct workspace *workspace);
/* A measurement younger than `fresh_ms` is used again. */
bool disk_is_over_quota(const struct caller *caller, int64_t more_bytes, int64_t fresh_ms);

/* ERROR_LIMIT_EXCEEDED unless `more_bytes` fit within the reserve and the quota. */
int disk_check_room(const struct caller *caller, int64_t more_bytes, struct error *err);
/* The same, and within the policy's layer_bytes too. */
int disk_check_layer_room(const struct caller *caller, struct workspace *workspace, const struct policy *policy,
                          int64_t more_bytes, struct error *err);
