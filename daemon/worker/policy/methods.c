#include "daemon/worker/policy/methods.h"

const struct job_method policy_job_methods[] = {
    {"policy.check_path", job_policy_check_path},
    {"policy.masks", job_policy_masks},
    {"net.serve", job_net_serve},
    {0},
};
