#include "protocol/policy/json/policy_json.h"

#include <pthread.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/policy/json/draft.h"

#define LIMIT_CACHED_POLICIES 8
#define LIMIT_CACHED_TEXT_BYTES 32768

/* The policies that were resolved last. Every run and every job names its policy, and it is nearly always the same.
 * Safe from several threads, as long as they give no ceiling. */
struct entry {
    char *request;               /* JSON text */
    struct json_object *ceiling; /* held, so that no other can get its address */
    struct policy policy;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry entries[LIMIT_CACHED_POLICIES];
static size_t oldest;

static bool cache_get(const char *request, struct json_object *ceiling, struct policy *ret)
{
    bool found = false;
    HOLD(&lock);
    for (size_t i = 0; !found && i < ARRAY_SIZE(entries); i++) {
        found = entries[i].ceiling == ceiling && string_equal(entries[i].request, request);
        if (found)
            *ret = policy_copy(&entries[i].policy);
    }
    return found;
}

static void cache_put(const char *request, struct json_object *ceiling, const struct policy *policy)
{
    if (strlen(request) + strlen(policy->text) > LIMIT_CACHED_TEXT_BYTES)
        return;
    HOLD(&lock);
    struct entry *entry = &entries[oldest];
    oldest = (oldest + 1) % ARRAY_SIZE(entries);
    free(entry->request);
    json_object_put(entry->ceiling);
    policy_free(&entry->policy);
    *entry = (struct entry){xstrdup(request), json_object_get(ceiling), policy_copy(policy)};
}

/* Laid over the preset that bounds nothing, a ceiling bounds just what it says. */
static int ceiling_decode(struct json_object *json, struct draft *out, struct error *err)
{
    return draft_decode(json, "ceiling", PRESET_NONE, out, err);
}

static int resolve_anew(struct json_object *request, const char *text, struct json_object *ceiling, struct policy *ret,
                        struct error *err)
{
    cleanup_draft struct draft draft = {0};
    int r = draft_decode(request, "policy", PRESET_AGENT, &draft, err);
    if (r < 0 && err && !err->hint[0])
        error_hint(err, "'sbxctl policy show' prints a whole policy to start from");
    if (r == 0 && ceiling) {
        cleanup_draft struct draft bounds = {0};
        r = ceiling_decode(ceiling, &bounds, err);
        if (r == 0)
            r = draft_apply_ceiling(&draft, &bounds, err);
    }
    if (r < 0)
        return r;

    policy_canonicalize(&draft.policy);
    cache_put(text, ceiling, &draft.policy);
    *ret = draft.policy;
    draft.policy = (struct policy){0};
    return 0;
}

int policy_resolve(struct json_object *request, struct json_object *ceiling, struct policy *ret, struct error *err)
{
    cleanup_free char *text = json_to_text(request);
    return cache_get(text, ceiling, ret) ? 0 : resolve_anew(request, text, ceiling, ret, err);
}

int policy_resolve_text(const char *request, struct json_object *ceiling, struct policy *ret, struct error *err)
{
    if (cache_get(request, ceiling, ret))
        return 0;
    cleanup_json struct json_object *parsed = NULL;
    int r = json_parse_reply(request, strlen(request), &parsed, err);
    return r < 0 ? r : resolve_anew(parsed, request, ceiling, ret, err);
}

int policy_ceiling_check(struct json_object *ceiling, struct error *err)
{
    cleanup_draft struct draft draft = {0};
    return ceiling_decode(ceiling, &draft, err);
}

static void write_filesystem(struct json_object *object, const struct policy *policy)
{
    json_set_strv(object, "read", &policy->read);
    json_set_strv(object, "write", &policy->write);
    json_set_strv(object, "hide", &policy->hide);
    json_set_strv(object, "devices", &policy->devices);
    json_set_strv(object, "protect", &policy->protect);
    json_set_strv(object, "sensitive", &policy->sensitive);
    json_set_string(object, "home", home_mode_names[policy->home]);
}

static void write_masks(struct json_object *array, const struct policy *policy)
{
    for (size_t i = 0; i < policy->mask_count; i++) {
        struct json_object *mask = json_new_object_with("pattern", policy->masks[i].pattern);
        json_set_string(mask, "mode", mask_mode_names[policy->masks[i].mode]);
        if (policy->masks[i].locked)
            json_set_bool(mask, "locked", true);
        json_append(array, mask);
    }
}

static void write_network(struct json_object *object, const struct policy *policy)
{
    json_set_string(object, "mode", network_mode_names[policy->network]);
    json_set_strv(object, "allow", &policy->network_allow);
    struct json_object *ports = json_set_array(object, "publish");
    for (size_t i = 0; i < policy->publish_count; i++)
        json_append(ports, json_object_new_int(policy->publish[i]));
}

static void write_process(struct json_object *object, const struct policy *policy)
{
    json_set_bool(object, "nested", policy->nested);
    json_set_bool(object, "ssh_agent", policy->ssh_agent);
}

static void write_commands(struct json_object *object, const struct policy *policy)
{
    json_set_strv(object, "allow", &policy->commands_allow);
    json_set_strv(object, "deny", &policy->commands_deny);
    json_set_bool(object, "node_permissions", policy->node_permissions);
}

static void write_limit(struct json_object *object, const char *key, int64_t value)
{
    if (value == NO_LIMIT)
        json_set(object, key, NULL);
    else
        json_set_int(object, key, value);
}

static void write_limits(struct json_object *object, const struct resource_limits *limits)
{
    write_limit(object, "memory_bytes", limits->memory_bytes);
    write_limit(object, "processes", limits->processes);
    write_limit(object, "cpu_ms", limits->cpu_ms);
    write_limit(object, "layer_bytes", limits->layer_bytes);
}

struct json_object *policy_to_json(const struct policy *policy)
{
    struct json_object *object = json_new_object_with("preset", preset_names[policy->preset]);
    struct json_object *require = json_set_object(object, "require");
    for (int i = 0; i < DIMENSION_COUNT; i++)
        json_set_string(require, dimension_names[i], requirement_names[policy->require[i]]);
    write_filesystem(json_set_object(object, "filesystem"), policy);
    write_masks(json_set_array(object, "masks"), policy);
    json_set_strv(object, "unmask", &policy->unmask);
    write_network(json_set_object(object, "network"), policy);
    write_process(json_set_object(object, "process"), policy);
    json_set_strv(json_set_object(object, "env"), "allow", &policy->env_allow);
    write_commands(json_set_object(object, "commands"), policy);
    write_limits(json_set_object(object, "limits"), &policy->limits);
    json_set_string(json_set_object(object, "container"), "image", policy->container_image);
    return object;
}
