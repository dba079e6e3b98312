/* The handlers behind policy_job_methods. */
#pragma once

#include "daemon/worker/job.h"

int job_policy_masks(struct job *job, struct error *err);
