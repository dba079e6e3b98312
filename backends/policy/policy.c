#include "backends/policy/policy.h"

#include "protocol/base/alloc.h"

const char *const dimension_names[] = {"filesystem", "process", "network", "environment", "resources", NULL};
const char *const requirement_names[] = {"off", "preferred", "required", NULL};
const char *const network_mode_names[] = {"none", "allowlist", "host", NULL};
const char *const mask_mode_names[] = {"hide", "empty", "placeholder", "readonly", NULL};
const char *const home_mode_names[] = {"overlay", "empty", NULL};
const char *const preset_names[] = {"agent", "supply-chain", "strict", "none", NULL};

void policy_add_mask(struct policy *policy, const struct mask_rule *rule)
{
    policy->masks = xreallocarray(policy->masks, policy->mask_count + 1, sizeof(*rule));
    policy->masks[policy->mask_count] = *rule;
    policy->masks[policy->mask_count++].pattern = xstrdup(rule->pattern);
}

void policy_free(struct policy *policy)
{
    struct strv *lists[] = {
        &policy->read,   &policy->write,         &policy->hide,      &policy->protect,        &policy->sensitive,
        &policy->unmask, &policy->network_allow, &policy->env_allow, &policy->commands_allow, &policy->commands_deny,
    };
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        strv_free(lists[i]);
    for (size_t i = 0; i < policy->mask_count; i++)
        free(policy->masks[i].pattern);
    free(policy->masks);
    free(policy->publish);
    free(policy->container_image);
    *policy = (struct policy){0};
}

bool policy_demands_nothing(const struct policy *policy)
{
    for (int dimension = 0; dimension < DIMENSION_COUNT; dimension++)
        if (policy->require[dimension] != REQUIRE_OFF)
            return false;
    return true;
}
