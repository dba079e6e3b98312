#include "daemon/server/workspace/policy_compare.h"

#include "protocol/base/text.h"
#include "protocol/policy/host_rule.h"
#include "protocol/policy/json/draft.h"
#include "protocol/policy/variables.h"

struct finding {
    const char *key;
    bool applies;
};

static const char *first_key(const struct finding *findings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (findings[i].applies)
            return findings[i].key;
    return NULL;
}

static void replace_list(struct strv *list, const struct strv *with)
{
    strv_free(list);
    strv_extend(list, with);
}

struct policy policy_with_live_parts(const struct policy *built, const struct policy *wanted, bool can_add_doors)
{
    struct policy policy = policy_copy(built);
    replace_list(&policy.sensitive, &wanted->sensitive);
    replace_list(&policy.commands_allow, &wanted->commands_allow);
    replace_list(&policy.commands_deny, &wanted->commands_deny);
    policy.limits.layer_bytes = wanted->limits.layer_bytes;

    if (can_add_doors && built->network != NETWORK_HOST && wanted->network != NETWORK_HOST) {
        policy.network = wanted->network;
        memcpy(policy.publish, wanted->publish, sizeof(policy.publish));
        policy.publish_count = wanted->publish_count;
    }
    if (policy.network == wanted->network)
        replace_list(&policy.network_allow, &wanted->network_allow);

    policy_canonicalize(&policy);
    return policy;
}

/* A sealed policy's sets are sorted, so this and the next take one pass. */
static bool is_subset(const struct strv *part, const struct strv *whole)
{
    size_t found = 0;
    STRV_EACH (item, whole)
        found += found < part->count && string_equal(item, part->items[found]);
    return found == part->count;
}

/* Whether `part` is `whole` less some globs, none of which is negated, so that it matches nothing more. */
static bool globs_match_no_more(const struct strv *part, const struct strv *whole)
{
    size_t found = 0;
    STRV_EACH (glob, whole) {
        if (found < part->count && string_equal(glob, part->items[found]))
            found++;
        else if (glob[0] == '!')
            return false;
    }
    return found == part->count;
}

/* The last match decides, so taking away a rule that shows something may uncover one that hides it. */
static bool masks_hide_no_more(const struct policy *part, const struct policy *whole)
{
    size_t found = 0;
    for (size_t i = 0; i < whole->mask_count; i++) {
        const struct mask_rule *rule = &whole->masks[i];
        const struct mask_rule *next = found < part->mask_count ? &part->masks[found] : NULL;
        if (next && string_equal(rule->pattern, next->pattern) && rule->mode == next->mode &&
            rule->locked == next->locked)
            found++;
        else if (rule->mode != MASK_HIDE || rule->pattern[0] == '!')
            return false;
    }
    return found == part->mask_count;
}

/* A parent does not stand in for a path: credential stores show only where they are named. */
static bool reads_are_kept(const struct policy *held, const struct policy *wanted)
{
    STRV_EACH (path, &held->read)
        if (!strv_contains(&wanted->read, path) && !strv_contains(&wanted->write, path))
            return false;
    return true;
}

/* A new read-only path inside a writable one takes writing away there. */
static bool writes_are_kept(const struct policy *held, const struct policy *wanted)
{
    STRV_EACH (path, &wanted->read) {
        if (strv_contains(&held->read, path))
            continue;
        STRV_EACH (writable, &held->write)
            if (path_is_within(path, writable))
                return false;
    }
    return is_subset(&held->write, &wanted->write);
}

/* `covers` compares each item with each, so equal lists are told first. */
static bool all_are_kept(const struct strv *held, const struct strv *wanted,
                         bool (*covers)(const struct strv *list, const char *item))
{
    if (is_subset(held, wanted))
        return true;
    STRV_EACH (item, held)
        if (!covers(wanted, item))
            return false;
    return true;
}

static bool hosts_are_kept(const struct policy *held, const struct policy *wanted)
{
    return held->network != NETWORK_ALLOWLIST || wanted->network != NETWORK_ALLOWLIST ||
           all_are_kept(&held->network_allow, &wanted->network_allow, host_rules_cover);
}

static bool ports_are_kept(const struct policy *held, const struct policy *wanted)
{
    size_t found = 0;
    for (size_t i = 0; i < wanted->publish_count; i++)
        found += found < held->publish_count && wanted->publish[i] == held->publish[found];
    return found == held->publish_count || wanted->network == NETWORK_HOST;
}

static bool requires_more(const struct policy *held, const struct policy *wanted)
{
    for (int i = 0; i < DIMENSION_COUNT; i++)
        if (wanted->require[i] == REQUIRE_REQUIRED && held->require[i] != REQUIRE_REQUIRED)
            return true;
    return false;
}

static bool is_lower(int64_t wanted, int64_t held)
{
    return wanted != NO_LIMIT && (held == NO_LIMIT || wanted < held);
}

const char *policy_tighter_key(const struct policy *held, const struct policy *wanted, enum backend_id backend)
{
    if (string_equal(held->hash, wanted->hash))
        return NULL;
    const struct finding findings[] = {
        {"preset", preset_strength(wanted->preset) > preset_strength(held->preset)},
        {"network.mode", wanted->network < held->network},
        {"network.allow", !hosts_are_kept(held, wanted)},
        {"network.publish", !ports_are_kept(held, wanted)},
        {"filesystem.read", !reads_are_kept(held, wanted)},
        {"filesystem.write", !writes_are_kept(held, wanted)},
        {"filesystem.hide", !is_subset(&wanted->hide, &held->hide)},
        {"filesystem.protect", !globs_match_no_more(&wanted->protect, &held->protect)},
        {"filesystem.home", home_mode_shows_more(held->home, wanted->home)},
        {"filesystem.devices", !is_subset(&held->devices, &wanted->devices)},
        {"process.nested", held->nested && !wanted->nested},
        {"process.ssh_agent", held->ssh_agent && !wanted->ssh_agent},
        {"masks", !masks_hide_no_more(wanted, held)},
        {"unmask", !globs_match_no_more(&held->unmask, &wanted->unmask)},
        {"env.allow", !all_are_kept(&held->env_allow, &wanted->env_allow, variable_patterns_match)},
        {"commands.node_permissions", wanted->node_permissions && !held->node_permissions},
        {"limits.memory_bytes", is_lower(wanted->limits.memory_bytes, held->limits.memory_bytes)},
        {"limits.processes", is_lower(wanted->limits.processes, held->limits.processes)},
        {"limits.cpu_ms", is_lower(wanted->limits.cpu_ms, held->limits.cpu_ms)},
        {"limits.layer_bytes", is_lower(wanted->limits.layer_bytes, held->limits.layer_bytes)},
        {"container.image", backend_traits[backend].uses_image &&
                                !string_equal(wanted->container_image ?: "", held->container_image ?: "")},
        {"require", requires_more(held, wanted)},
    };
    return first_key(findings, ARRAY_SIZE(findings));
}

const char *policy_unshared_key(const struct policy *held, const struct policy *wanted, enum backend_id backend)
{
    if (string_equal(held->hash, wanted->hash))
        return NULL;
    bool shares_root = !backend_traits[backend].init_mounts;
    const struct finding findings[] = {
        {"preset", held->preset != wanted->preset},
        {"network.mode", held->network != wanted->network},
        {"network.allow", !hosts_are_kept(held, wanted) || !hosts_are_kept(wanted, held)},
        {"network.publish", !ports_are_kept(held, wanted) || !ports_are_kept(wanted, held)},
        {"filesystem.read", shares_root && !strv_equal(&held->read, &wanted->read)},
        {"filesystem.write", shares_root && !strv_equal(&held->write, &wanted->write)},
        {"filesystem.devices", shares_root && !strv_equal(&held->devices, &wanted->devices)},
        {"process.ssh_agent", shares_root && held->ssh_agent != wanted->ssh_agent},
        {"process.nested", shares_root && held->nested != wanted->nested},
        {"filesystem.hide", !strv_equal(&held->hide, &wanted->hide)},
        {"filesystem.protect", !strv_equal(&held->protect, &wanted->protect)},
        {"filesystem.home", held->home != wanted->home},
        {"masks", held->mask_count != wanted->mask_count || !masks_hide_no_more(wanted, held)},
        {"unmask", !strv_equal(&held->unmask, &wanted->unmask)},
        {"limits.memory_bytes", shares_root && held->limits.memory_bytes != wanted->limits.memory_bytes},
        {"limits.layer_bytes", held->limits.layer_bytes != wanted->limits.layer_bytes},
    };
    return first_key(findings, ARRAY_SIZE(findings));
}
