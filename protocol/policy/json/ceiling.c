/* Holds a request under the administrator's ceiling. Each key that the ceiling gives is a bound; a ceiling that names
 * a preset gives them all. Grants (paths, hosts, ports, variables) are upper bounds and are never added to a request;
 * restrictions (masks, hidden paths, denied commands, limits) always are. */

#include <inttypes.h>

#include "protocol/base/alloc.h"
#include "protocol/base/path.h"
#include "protocol/base/text.h"
#include "protocol/policy/host_rule.h"
#include "protocol/policy/json/draft.h"
#include "protocol/policy/variables.h"

static int refuse(const char *key, const char *value, struct error *err)
{
    error_raise(err, ERROR_POLICY_DENIED, "policy.%s: the administrator's ceiling does not allow \"%.200s\"", key,
                value);
    return error_hint(err, "leave it out, or ask the administrator to raise the ceiling in sandboxd.conf");
}

static int check_list(const char *key, const struct strv *list, const struct strv *bounds,
                      bool (*covers)(const struct strv *bounds, const char *item), struct error *err)
{
    STRV_EACH (item, list)
        if (!covers(bounds, item))
            return refuse(key, item, err);
    return 0;
}

static bool directories_cover(const struct strv *directories, const char *path)
{
    return path_is_within_any(path, directories);
}

static bool unmasks_cover(const struct strv *unmasks, const char *glob)
{
    return glob[0] == '!' || strv_contains(unmasks, glob);
}

int preset_strength(enum policy_preset preset)
{
    static const int strength[] = {
        [PRESET_NONE] = 0, [PRESET_AGENT] = 1, [PRESET_SUPPLY_CHAIN] = 2, [PRESET_STRICT] = 3};
    return strength[preset];
}

static int bound_preset(struct draft *request, const struct draft *ceiling, struct error *err)
{
    if (!ceiling->said.preset || preset_strength(request->policy.preset) >= preset_strength(ceiling->policy.preset))
        return 0;
    if (request->said.preset)
        return refuse("preset", preset_names[request->policy.preset], err);
    request->policy.preset = ceiling->policy.preset;
    return 0;
}

static enum network_mode widest_network(const struct draft *ceiling)
{
    bool lists_hosts_only = !ceiling->said.network && ceiling->said.network_allow;
    return lists_hosts_only ? MIN(ceiling->policy.network, NETWORK_ALLOWLIST) : ceiling->policy.network;
}

/* A bound would be worthless if callers could ask for a backend that ignores it, so it implies a requirement. */
static enum requirement least_requirement(const struct draft *ceiling, enum dimension dimension)
{
    const struct policy *policy = &ceiling->policy;
    const bool is_bounded[DIMENSION_COUNT] = {
        [DIMENSION_FILESYSTEM] = ceiling->said.read || ceiling->said.write || ceiling->said.unmask ||
                                 policy->home != HOME_OVERLAY || ceiling->said.devices || policy->hide.count > 0 ||
                                 policy->protect.count > 0 || policy->mask_count > 0,
        [DIMENSION_PROCESS] =
            (ceiling->said.nested && !policy->nested) || (ceiling->said.ssh_agent && !policy->ssh_agent),
        [DIMENSION_NETWORK] = widest_network(ceiling) != NETWORK_HOST,
    };
    return is_bounded[dimension] && !ceiling->said.require[dimension] ? REQUIRE_REQUIRED : policy->require[dimension];
}

static int bound_requirements(struct draft *request, const struct draft *ceiling, struct error *err)
{
    for (int i = 0; i < DIMENSION_COUNT; i++) {
        enum requirement least = least_requirement(ceiling, (enum dimension)i);
        if (request->policy.require[i] >= least)
            continue;
        if (request->said.require[i]) {
            cleanup_free char *key = xasprintf("require.%s", dimension_names[i]);
            return refuse(key, requirement_names[request->policy.require[i]], err);
        }
        request->policy.require[i] = least;
    }
    return 0;
}

static bool bounds_paths(const struct draft *ceiling)
{
    return ceiling->said.preset || ceiling->said.read || ceiling->said.write;
}

static int bound_filesystem(struct draft *request, const struct draft *ceiling, struct error *err)
{
    struct policy *policy = &request->policy;
    if (home_mode_shows_more(policy->home, ceiling->policy.home)) {
        if (request->said.home)
            return refuse("filesystem.home", home_mode_names[policy->home], err);
        policy->home = ceiling->policy.home;
    }
    strv_extend(&policy->hide, &ceiling->policy.hide);
    strv_extend(&policy->protect, &ceiling->policy.protect);
    strv_extend(&policy->sensitive, &ceiling->policy.sensitive);

    /* What is writable is readable, so a bound on reading bounds both. */
    cleanup_strv struct strv readable = {0};
    strv_extend(&readable, &ceiling->policy.read);
    strv_extend(&readable, &ceiling->policy.write);
    bool bounds_reading = ceiling->said.preset || ceiling->said.read;
    int r = bounds_reading ? check_list("filesystem.read", &policy->read, &readable, directories_cover, err) : 0;
    if (r == 0 && (ceiling->said.preset || ceiling->said.write))
        r = check_list("filesystem.write", &policy->write, &ceiling->policy.write, directories_cover, err);
    if (r == 0 && bounds_reading)
        r = check_list("filesystem.write", &policy->write, &readable, directories_cover, err);
    /* A ceiling that bounds writing, and does not speak of devices, would be no bound if it let them all through. */
    if (r == 0 && (bounds_paths(ceiling) || ceiling->said.devices))
        r = check_list("filesystem.devices", &policy->devices, &ceiling->policy.devices, directories_cover, err);
    return r;
}

static int bound_process(struct draft *request, const struct draft *ceiling, struct error *err)
{
    if (request->policy.nested && !ceiling->policy.nested && (ceiling->said.preset || ceiling->said.nested))
        return refuse("process.nested", "true", err);
    /* The agent's socket is a path of the host, too. */
    if (request->policy.ssh_agent && !ceiling->policy.ssh_agent && (bounds_paths(ceiling) || ceiling->said.ssh_agent))
        return refuse("process.ssh_agent", "true", err);
    return 0;
}

static int bound_masks(struct draft *request, const struct draft *ceiling, struct error *err)
{
    struct policy *policy = &request->policy;
    bool bounds_unmask = ceiling->said.preset || ceiling->said.unmask;
    /* A read-only mask can reveal a file that the preset hides; a locked one cannot. */
    for (size_t i = 0; bounds_unmask && i < policy->mask_count; i++)
        if (policy->masks[i].mode == MASK_READONLY && !unmasks_cover(&ceiling->policy.unmask, policy->masks[i].pattern))
            policy->masks[i].locked = true;
    for (size_t i = 0; i < ceiling->policy.mask_count; i++) {
        struct mask_rule rule = ceiling->policy.masks[i];
        rule.locked = true;
        policy_add_mask(policy, &rule);
    }
    return bounds_unmask ? check_list("unmask", &policy->unmask, &ceiling->policy.unmask, unmasks_cover, err) : 0;
}

static int bound_ports(struct draft *request, const struct draft *ceiling, struct error *err)
{
    for (size_t i = 0; (ceiling->said.preset || ceiling->said.publish) && i < request->policy.publish_count; i++) {
        bool listed = false;
        for (size_t j = 0; j < ceiling->policy.publish_count; j++)
            listed |= ceiling->policy.publish[j] == request->policy.publish[i];
        if (!listed) {
            cleanup_free char *port = xasprintf("%u", request->policy.publish[i]);
            return refuse("network.publish", port, err);
        }
    }
    return 0;
}

static int bound_network(struct draft *request, const struct draft *ceiling, struct error *err)
{
    struct policy *policy = &request->policy;
    enum network_mode widest = widest_network(ceiling);
    if (policy->network > widest) {
        if (request->said.network)
            return refuse("network.mode", network_mode_names[policy->network], err);
        policy->network = widest;
    }
    if (widest == NETWORK_HOST || !(ceiling->said.preset || ceiling->said.network_allow))
        return 0;
    return check_list("network.allow", &policy->network_allow, &ceiling->policy.network_allow, host_rules_cover, err);
}

static int bound_environment(struct draft *request, const struct draft *ceiling, struct error *err)
{
    struct strv *allow = &request->policy.env_allow;
    if (!request->said.env_allow && allow->count > 0) {
        strv_free(allow);
        strv_extend(allow, &ceiling->policy.env_allow);
    }
    return check_list("env.allow", allow, &ceiling->policy.env_allow, variable_patterns_match, err);
}

static int bound_commands(struct draft *request, const struct draft *ceiling, struct error *err)
{
    struct policy *policy = &request->policy;
    policy->node_permissions |= ceiling->policy.node_permissions;
    strv_extend(&policy->commands_deny, &ceiling->policy.commands_deny);
    if (ceiling->policy.commands_allow.count == 0)
        return 0;
    if (policy->commands_allow.count == 0)
        strv_extend(&policy->commands_allow, &ceiling->policy.commands_allow);
    return check_list("commands.allow", &policy->commands_allow, &ceiling->policy.commands_allow, strv_contains, err);
}

static int bound_limits(struct draft *request, const struct draft *ceiling, struct error *err)
{
    struct resource_limits *limits = &request->policy.limits;
    const struct {
        const char *key;
        int64_t *value;
        int64_t most;
    } bounds[] = {
        {"limits.memory_bytes", &limits->memory_bytes, ceiling->policy.limits.memory_bytes},
        {"limits.processes", &limits->processes, ceiling->policy.limits.processes},
        {"limits.cpu_ms", &limits->cpu_ms, ceiling->policy.limits.cpu_ms},
        {"limits.layer_bytes", &limits->layer_bytes, ceiling->policy.limits.layer_bytes},
    };
    for (size_t i = 0; i < ARRAY_SIZE(bounds); i++) {
        if (*bounds[i].value == NO_LIMIT)
            *bounds[i].value = bounds[i].most;
        if (bounds[i].most != NO_LIMIT && *bounds[i].value > bounds[i].most) {
            cleanup_free char *value = xasprintf("%" PRId64, *bounds[i].value);
            refuse(bounds[i].key, value, err);
            return error_hint(err, "ask for %" PRId64 " or less", bounds[i].most);
        }
    }
    return 0;
}

static int bound_container(struct draft *request, const struct draft *ceiling, struct error *err)
{
    char **image = &request->policy.container_image;
    const char *only = ceiling->policy.container_image;
    if (!*image)
        *image = xstrdup_or_null(only);
    return only && !string_equal(*image, only) ? refuse("container.image", *image, err) : 0;
}

int draft_apply_ceiling(struct draft *request, const struct draft *ceiling, struct error *err)
{
    static int (*const steps[])(struct draft *, const struct draft *, struct error *) = {
        bound_preset,      bound_requirements, bound_filesystem, bound_masks,     bound_network, bound_ports,
        bound_environment, bound_commands,     bound_limits,     bound_container, bound_process,
    };
    int r = 0;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(steps); i++)
        r = steps[i](request, ceiling, err);
    return r;
}
