/* Disk use and its three bounds: a policy's layer_bytes, a user's quota, and the reserve of the state's disk.
 *
 * Past a bound, what is forbidden is growth. A workspace that is over one still runs commands, since nothing else can
 * clean its /tmp or its home. Measuring is the worker's job, so these calls wait unless they say otherwise. */
#pragma once

#include "daemon/server/workspace/workspace.h"

/* How long a measurement that found a user within the quota lets runs and writes in. */
#define DISK_QUOTA_FRESH_MS 1000

enum disk_bound {
    DISK_BOUND_NONE,
    DISK_BOUND_LAYER,
    DISK_BOUND_QUOTA,
    DISK_BOUND_RESERVE,
};

/* Whether any bound is in force or near, so that the workspace's size matters. Does not wait. */
bool disk_is_bounded(const struct workspace *workspace);
/* Whether the user's last measurement passed the quota. Does not wait. */
bool disk_was_over_quota(void);
/* How much the workspace could have gained since disk_review() without passing a bound. Does not wait. */
int64_t disk_headroom(const struct workspace *workspace);
/* The room on the file system that holds the workspace. Does not wait. */
int64_t disk_free_bytes(const struct workspace *workspace);

/* Measures the workspace, and returns the bound that it has grown past since the last review, if any. A measurement of
 * the user's whole store that is younger than `fresh_ms` is used again. */
enum disk_bound disk_review(struct workspace *workspace, int64_t fresh_ms);

/* A store in memory whose inodes are used up could be neither mounted nor rewritten. So some are held back as empty
 * files, and this frees them as they are needed. Does not wait. */
void disk_provide_inodes(struct memory_store *store);

/* ERROR_LIMIT_EXCEEDED when the user is past the quota or the reserve, and a run in this workspace could not help. */
int disk_check_run(const struct workspace *workspace, struct error *err);
/* ERROR_LIMIT_EXCEEDED unless `more_bytes` fit within all three bounds. */
int disk_check_write(struct workspace *workspace, const struct policy *policy, int64_t more_bytes, struct error *err);
