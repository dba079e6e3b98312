#include "daemon/worker/policy/methods.h"

const struct job_method policy_job_methods[] = {
    {"policy.masks", job_policy_masks},
    {0},
};
