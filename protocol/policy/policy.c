#include "protocol/policy/policy.h"

#include "protocol/base/alloc.h"

const char *const dimension_names[] = {"filesystem", "process", "network", "environment", "resources", NULL};
const char *const requirement_names[] = {"off", "preferred", "required", NULL};
const char *const network_mode_names[] = {"none", "allowlist", "host", NULL};
const char *const mask_mode_names[] = {"hide", "empty", "placeholder", "readonly", NULL};
const char *const home_mode_names[] = {"overlay", "empty", "tools", NULL};
const char *const preset_names[] = {"agent", "supply-chain", "strict", "none", NULL};

bool home_mode_shows_more(enum home_mode mode, enum home_mode than)
{
    static const int breadth[] = {[HOME_EMPTY] = 0, [HOME_TOOLS] = 1, [HOME_OVERLAY] = 2};
    return breadth[mode] > breadth[than];
}

void policy_add_mask(struct policy *policy, const struct mask_rule *rule)
{
    policy->masks = xreallocarray(policy->masks, policy->mask_count + 1, sizeof(*rule));
    policy->masks[policy->mask_count] = *rule;
    policy->masks[policy->mask_count++].pattern = xstrdup(rule->pattern);
}

struct lists {
    struct strv *all[11];
};

static struct lists lists_of(struct policy *policy)
{
    return (struct lists){{&policy->read, &policy->write, &policy->hide, &policy->protect, &policy->sensitive,
                           &policy->unmask, &policy->network_allow, &policy->env_allow, &policy->commands_allow,
                           &policy->commands_deny, &policy->devices}};
}

struct policy policy_copy(const struct policy *policy)
{
    struct policy copy = *policy;
    struct lists lists = lists_of(&copy);
    for (size_t i = 0; i < ARRAY_SIZE(lists.all); i++) {
        struct strv borrowed = *lists.all[i];
        *lists.all[i] = (struct strv){0};
        strv_extend(lists.all[i], &borrowed);
    }
    copy.masks = NULL;
    copy.mask_count = 0;
    for (size_t i = 0; i < policy->mask_count; i++)
        policy_add_mask(&copy, &policy->masks[i]);
    copy.container_image = xstrdup_or_null(policy->container_image);
    copy.text = xstrdup_or_null(policy->text);
    return copy;
}

void policy_free(struct policy *policy)
{
    struct lists lists = lists_of(policy);
    for (size_t i = 0; i < ARRAY_SIZE(lists.all); i++)
        strv_free(lists.all[i]);
    for (size_t i = 0; i < policy->mask_count; i++)
        free(policy->masks[i].pattern);
    free(policy->masks);
    free(policy->container_image);
    free(policy->text);
    *policy = (struct policy){0};
}
