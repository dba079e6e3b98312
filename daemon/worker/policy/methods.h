/* The handlers behind policy_job_methods. */
#pragma once

#include "daemon/worker/job.h"

int job_policy_check_path(struct job *job, struct error *err);
int job_policy_masks(struct job *job, struct error *err);
int job_net_serve(struct job *job, struct error *err);
