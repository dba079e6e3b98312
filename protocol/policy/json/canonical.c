/* Brings a policy to its one canonical form and hashes that. The hash is stored in audits, so the encoding here may
 * only ever grow in ways that leave the hash of an existing policy as it is. */

#include <sha2.h>
#include <string.h>

#include "protocol/base/alloc.h"
#include "protocol/base/record.h"
#include "protocol/policy/json/draft.h"
#include "protocol/policy/json/policy_json.h"

#define HASH_DOMAIN "sandboxd policy 1"

/* One entry of a list in which the last match wins. Neighbours with the same effect may change places. */
struct ordered {
    struct mask_rule rule; /* a plain glob has only its pattern */
    int place;
};

/* A number that is the same for entries with the same effect. */
static int effect_of(const struct ordered *item)
{
    return (int)item->rule.mode * 4 + item->rule.locked * 2 + (item->rule.pattern[0] == '!');
}

static int compare_by_place(const void *left, const void *right)
{
    return ((const struct ordered *)left)->place - ((const struct ordered *)right)->place;
}

static int compare_by_content(const void *left, const void *right)
{
    const struct ordered *a = left;
    const struct ordered *b = right;
    int order = effect_of(a) != effect_of(b) ? effect_of(a) - effect_of(b) : strcmp(a->rule.pattern, b->rule.pattern);
    return order != 0 ? order : a->place - b->place;
}

/* Keeps the last of equal entries, then sorts each run of one effect. Returns how many are left. */
static size_t ordered_canonicalise(struct ordered *items, size_t count)
{
    qsort(items, count, sizeof(*items), compare_by_content);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count && effect_of(&items[i]) == effect_of(&items[i + 1]) &&
            strcmp(items[i].rule.pattern, items[i + 1].rule.pattern) == 0)
            free(items[i].rule.pattern);
        else
            items[kept++] = items[i];
    }
    qsort(items, kept, sizeof(*items), compare_by_place);

    for (size_t start = 0, end = 0; start < kept; start = end) {
        while (end < kept && effect_of(&items[end]) == effect_of(&items[start]))
            end++;
        qsort(items + start, end - start, sizeof(*items), compare_by_content);
    }
    return kept;
}

static void globs_canonicalise(struct strv *globs)
{
    if (globs->count < 2)
        return;
    cleanup_free struct ordered *items = xcalloc(globs->count, sizeof(*items));
    for (size_t i = 0; i < globs->count; i++)
        items[i] = (struct ordered){{.pattern = globs->items[i]}, (int)i};
    globs->count = ordered_canonicalise(items, globs->count);
    for (size_t i = 0; i < globs->count; i++)
        globs->items[i] = items[i].rule.pattern;
    globs->items[globs->count] = NULL;
}

static void masks_canonicalise(struct policy *policy)
{
    if (policy->mask_count < 2)
        return;
    cleanup_free struct ordered *items = xcalloc(policy->mask_count, sizeof(*items));
    for (size_t i = 0; i < policy->mask_count; i++)
        items[i] = (struct ordered){policy->masks[i], (int)i};
    policy->mask_count = ordered_canonicalise(items, policy->mask_count);
    for (size_t i = 0; i < policy->mask_count; i++)
        policy->masks[i] = items[i].rule;
}

static int compare_ports(const void *a, const void *b)
{
    return *(const uint16_t *)a - *(const uint16_t *)b;
}

static void ports_canonicalise(struct policy *policy)
{
    if (policy->publish_count < 2)
        return;
    qsort(policy->publish, policy->publish_count, sizeof(uint16_t), compare_ports);
    size_t kept = 1;
    for (size_t i = 1; i < policy->publish_count; i++)
        if (policy->publish[i] != policy->publish[kept - 1])
            policy->publish[kept++] = policy->publish[i];
    policy->publish_count = kept;
}

static void encode_settings(const struct policy *policy, struct buffer *out)
{
    const struct resource_limits *limits = &policy->limits;
    const int64_t numbers[] = {
        policy->preset,       policy->home,      policy->network, policy->node_permissions,
        limits->memory_bytes, limits->processes, limits->cpu_ms,  limits->layer_bytes,
    };
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        record_put_int(out, numbers[i]);
    for (int i = 0; i < DIMENSION_COUNT; i++)
        record_put_int(out, policy->require[i]);
    record_put_string(out, policy->container_image);

    record_put_int(out, (int64_t)policy->publish_count);
    for (size_t i = 0; i < policy->publish_count; i++)
        record_put_int(out, policy->publish[i]);
    record_put_int(out, (int64_t)policy->mask_count);
    for (size_t i = 0; i < policy->mask_count; i++) {
        record_put_string(out, policy->masks[i].pattern);
        record_put_int(out, policy->masks[i].mode);
        record_put_int(out, policy->masks[i].locked);
    }
}

/* Keys that the first release lacks count only when they are used, each behind its name. */
static void encode_later_keys(const struct policy *policy, struct buffer *out)
{
    if (policy->devices.count > 0) {
        record_put_string(out, "filesystem.devices");
        record_put_strv(out, &policy->devices);
    }
    if (policy->nested)
        record_put_string(out, "process.nested");
    if (policy->ssh_agent)
        record_put_string(out, "process.ssh_agent");
}

void policy_canonicalize(struct policy *policy)
{
    struct strv *sets[] = {&policy->read,      &policy->write,          &policy->hide,         &policy->network_allow,
                           &policy->env_allow, &policy->commands_allow, &policy->commands_deny};
    struct strv *globs[] = {&policy->protect, &policy->sensitive, &policy->unmask};

    cleanup_buffer struct buffer encoded = {0};
    record_put_string(&encoded, HASH_DOMAIN);
    for (size_t i = 0; i < ARRAY_SIZE(sets); i++) {
        strv_sort_unique(sets[i]);
        record_put_strv(&encoded, sets[i]);
    }
    for (size_t i = 0; i < ARRAY_SIZE(globs); i++) {
        globs_canonicalise(globs[i]);
        record_put_strv(&encoded, globs[i]);
    }
    masks_canonicalise(policy);
    ports_canonicalise(policy);
    strv_sort_unique(&policy->devices);
    encode_settings(policy, &encoded);
    encode_later_keys(policy, &encoded);
    SHA256Data((const uint8_t *)encoded.data, encoded.size, policy->hash);

    cleanup_json struct json_object *full = policy_to_json(policy);
    free(policy->text);
    policy->text = json_to_text(full);
}
