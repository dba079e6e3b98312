/* Reads a policy object over its preset, and checks each item of each list. */

#include "protocol/policy/json/draft.h"

#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/fields.h"
#include "protocol/policy/glob.h"
#include "protocol/policy/host_rule.h"

#define LABEL_BYTES 96
#define IMAGE_BYTES 512

struct decoder {
    struct draft *draft;
    struct policy *policy;
    size_t bytes;            /* of all list items so far */
    char label[LABEL_BYTES]; /* of the object being read, as in "policy.network" */
    struct error *err;
};

/* Checks one item of a list and may respell it. A message begins with the item; its place is added later. */
typedef int item_check(char **item, struct error *err);

static int refuse_item(const char *item, const char *why, struct error *err)
{
    return error_raise(err, ERROR_INVALID_PARAMS, "\"%.200s\" %s", item, why);
}

static int check_path(char **item, struct error *err)
{
    const char *at = *item;
    bool in_home = at[0] == '~' && (!at[1] || at[1] == '/');
    if (!in_home && at[0] != '/') {
        refuse_item(*item, "must be absolute or begin with \"~/\"", err);
        return error_hint(err, "paths inside the source belong in masks or filesystem.protect");
    }

    cleanup_buffer struct buffer plain = {0};
    buffer_append(&plain, at, in_home);
    for (at += in_home; *at;) {
        at += strspn(at, "/");
        size_t size = strcspn(at, "/");
        if (size == 2 && at[0] == '.' && at[1] == '.')
            return refuse_item(*item, "cannot hold \"..\"", err);
        if (size > 1 || (size == 1 && at[0] != '.'))
            buffer_printf(&plain, "/%.*s", (int)size, at);
        at += size;
    }
    free(*item);
    *item = plain.size > 0 ? buffer_take(&plain) : xstrdup("/");
    return 0;
}

static int check_device(char **item, struct error *err)
{
    int r = check_path(item, err);
    return r == 0 && !string_starts_with(*item, "/dev/") ? refuse_item(*item, "does not lie beneath /dev", err) : r;
}

static int check_glob(char **item, struct error *err)
{
    cleanup_glob_list struct glob_list *list = NULL;
    return glob_list_new(&(struct strv){.items = item, .count = 1}, &list, err);
}

static int check_host(char **item, struct error *err)
{
    struct host_rule rule;
    if (host_rule_parse(*item, &rule) < 0) {
        int r = refuse_item(*item, "is not a host, *.host or host:port", err);
        error_hint(err, "leave out the scheme and the path; to allow every host, set network.mode to \"host\"");
        return r;
    }
    free(*item);
    *item = host_rule_format(&rule);
    return 0;
}

static int check_variable(char **item, struct error *err)
{
    if (!**item || strpbrk(*item, "=?[]\\ \t\r\n"))
        return refuse_item(*item, "is not the name of a variable (only '*' is a wildcard)", err);
    return 0;
}

static int check_program(char **item, struct error *err)
{
    if (!**item || (!strchr(*item, '/') && strpbrk(*item, " \t\r\n")))
        return refuse_item(*item, "is not the name or path of a program (arguments cannot be matched)", err);
    return 0;
}

static int check_count(const struct decoder *decoder, const char *key, size_t count, size_t limit)
{
    if (count <= limit)
        return 0;
    return error_raise(decoder->err, ERROR_INVALID_PARAMS, "%s.%s has %zu entries; the limit is %zu", decoder->label,
                       key, count, limit);
}

static int check_item(struct decoder *decoder, const char *key, size_t index, char **item, item_check *check)
{
    size_t size = strlen(*item);
    decoder->bytes += size;
    int r = 0;
    if (size > LIMIT_POLICY_ITEM_BYTES)
        r = error_raise(decoder->err, ERROR_INVALID_PARAMS, "an entry is at most %d bytes", LIMIT_POLICY_ITEM_BYTES);
    else if (decoder->bytes > LIMIT_POLICY_BYTES)
        r = error_raise(decoder->err, ERROR_INVALID_PARAMS, "a policy is at most %ld bytes", LIMIT_POLICY_BYTES);
    else
        r = check(item, decoder->err);
    if (r < 0)
        error_prefix(decoder->err, "%s.%s[%zu]", decoder->label, key, index);
    return r;
}

static int check_list(struct decoder *decoder, const char *key, struct strv *list, item_check *check)
{
    bool has_paths = check == check_path || check == check_device;
    int r = check_count(decoder, key, list->count, has_paths ? LIMIT_POLICY_PATHS : LIMIT_POLICY_LIST);
    for (size_t i = 0; r == 0 && i < list->count; i++)
        r = check_item(decoder, key, i, &list->items[i], check);
    return r;
}

static int decode_require(struct decoder *decoder, struct json_object *object)
{
    struct field fields[DIMENSION_COUNT];
    for (int i = 0; i < DIMENSION_COUNT; i++)
        fields[i] = FIELD_CHOICE(dimension_names[i], (int *)&decoder->policy->require[i], requirement_names,
                                 .present = &decoder->draft->said.require[i]);
    return fields_decode(object, decoder->label, fields, DIMENSION_COUNT, decoder->err);
}

static int decode_filesystem(struct decoder *decoder, struct json_object *object)
{
    struct policy *policy = decoder->policy;
    struct draft *draft = decoder->draft;
    int r = FIELDS_DECODE(
        object, decoder->label, decoder->err, FIELD_STRV("read", &policy->read, .present = &draft->said.read),
        FIELD_STRV("write", &policy->write, .present = &draft->said.write), FIELD_STRV("hide", &policy->hide),
        FIELD_STRV("protect", &policy->protect), FIELD_STRV("sensitive", &policy->sensitive),
        FIELD_STRV("devices", &policy->devices, .present = &draft->said.devices),
        FIELD_CHOICE("home", (int *)&policy->home, home_mode_names, .present = &draft->said.home));
    if (r == 0)
        r = check_list(decoder, "read", &policy->read, check_path);
    if (r == 0)
        r = check_list(decoder, "write", &policy->write, check_path);
    if (r == 0)
        r = check_list(decoder, "hide", &policy->hide, check_path);
    if (r == 0)
        r = check_list(decoder, "devices", &policy->devices, check_device);
    if (r == 0)
        r = check_list(decoder, "protect", &policy->protect, check_glob);
    if (r == 0)
        r = check_list(decoder, "sensitive", &policy->sensitive, check_glob);
    return r;
}

static int decode_mask(struct decoder *decoder, size_t index, struct json_object *object)
{
    char label[2 * LABEL_BYTES];
    snprintf(label, sizeof(label), "%s.masks[%zu]", decoder->label, index);
    cleanup_free char *pattern = NULL;
    int mode = MASK_HIDE;
    bool locked = false;
    int r = FIELDS_DECODE(object, label, decoder->err, FIELD_PATH("pattern", &pattern, .required = true),
                          FIELD_CHOICE("mode", &mode, mask_mode_names), FIELD_BOOL("locked", &locked));
    if (r < 0 || !pattern)
        return r;
    r = check_item(decoder, "masks", index, &pattern, check_glob);
    if (r == 0)
        policy_add_mask(decoder->policy, &(struct mask_rule){pattern, (enum mask_mode)mode, locked});
    return r;
}

static int decode_masks(struct decoder *decoder, struct json_object *array)
{
    int r = check_count(decoder, "masks", json_length(array), LIMIT_POLICY_LIST);
    for (size_t i = 0; r == 0 && i < json_length(array); i++)
        r = decode_mask(decoder, i, json_object_array_get_idx(array, i));
    return r;
}

static int decode_ports(struct decoder *decoder, struct json_object *array)
{
    int r = check_count(decoder, "publish", json_length(array), LIMIT_POLICY_PORTS);
    for (size_t i = 0; r == 0 && i < json_length(array); i++) {
        struct json_object *value = json_object_array_get_idx(array, i);
        bool is_number = json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
        double port = is_number ? json_object_get_double(value) : 0;
        if (port < 1 || port > UINT16_MAX || port != (uint16_t)port)
            return error_raise(decoder->err, ERROR_INVALID_PARAMS, "%s.publish[%zu] must be a port from 1 to 65535",
                               decoder->label, i);
        decoder->policy->publish[decoder->policy->publish_count++] = (uint16_t)port;
    }
    return r;
}

static int decode_network(struct decoder *decoder, struct json_object *object)
{
    struct policy *policy = decoder->policy;
    struct draft *draft = decoder->draft;
    struct json_object *ports = NULL;
    int r = FIELDS_DECODE(
        object, decoder->label, decoder->err,
        FIELD_CHOICE("mode", (int *)&policy->network, network_mode_names, .present = &draft->said.network),
        FIELD_STRV("allow", &policy->network_allow, .present = &draft->said.network_allow),
        FIELD_ARRAY("publish", &ports, .present = &draft->said.publish));
    if (!draft->said.network && policy->network_allow.count > 0) {
        policy->network = NETWORK_ALLOWLIST;
        draft->said.network = true;
    }
    /* Asking for the host's network takes back the preset's demand for an isolated one. */
    if (policy->network == NETWORK_HOST && !draft->said.require[DIMENSION_NETWORK])
        policy->require[DIMENSION_NETWORK] = REQUIRE_OFF;
    if (r == 0)
        r = check_list(decoder, "allow", &policy->network_allow, check_host);
    return r < 0 ? r : decode_ports(decoder, ports);
}

static int decode_process(struct decoder *decoder, struct json_object *object)
{
    struct policy *policy = decoder->policy;
    struct draft *draft = decoder->draft;
    return FIELDS_DECODE(object, decoder->label, decoder->err,
                         FIELD_BOOL("nested", &policy->nested, .present = &draft->said.nested),
                         FIELD_BOOL("ssh_agent", &policy->ssh_agent, .present = &draft->said.ssh_agent));
}

static int decode_env(struct decoder *decoder, struct json_object *object)
{
    struct strv *allow = &decoder->policy->env_allow;
    int r = FIELDS_DECODE(object, decoder->label, decoder->err,
                          FIELD_STRV("allow", allow, .present = &decoder->draft->said.env_allow));
    return r < 0 ? r : check_list(decoder, "allow", allow, check_variable);
}

static int decode_commands(struct decoder *decoder, struct json_object *object)
{
    struct policy *policy = decoder->policy;
    int r = FIELDS_DECODE(object, decoder->label, decoder->err, FIELD_STRV("allow", &policy->commands_allow),
                          FIELD_STRV("deny", &policy->commands_deny),
                          FIELD_BOOL("node_permissions", &policy->node_permissions));
    if (r == 0)
        r = check_list(decoder, "allow", &policy->commands_allow, check_program);
    return r < 0 ? r : check_list(decoder, "deny", &policy->commands_deny, check_program);
}

static int decode_limits(struct decoder *decoder, struct json_object *object)
{
    const int64_t most = (INT64_C(1) << 53) - 1; /* what every JSON client can hold */
    struct resource_limits *limits = &decoder->policy->limits;
    return FIELDS_DECODE(
        object, decoder->label, decoder->err, FIELD_INT("memory_bytes", &limits->memory_bytes, 1, most),
        FIELD_INT("processes", &limits->processes, 1, INT64_C(1) << 22), FIELD_INT("cpu_ms", &limits->cpu_ms, 1, most),
        FIELD_INT("layer_bytes", &limits->layer_bytes, 1, most));
}

static int decode_container(struct decoder *decoder, struct json_object *object)
{
    const char *image = NULL;
    int r = FIELDS_DECODE(object, decoder->label, decoder->err, FIELD_STRING("image", &image));
    if (r < 0 || !image)
        return r;
    /* It becomes an argument of the engine, which must not take it for an option. */
    size_t size = strspn(image, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@+");
    if (size == 0 || size > IMAGE_BYTES || image[size] || image[0] == '-')
        return error_raise(decoder->err, ERROR_INVALID_PARAMS, "%s.image: \"%.200s\" is not the name of an image",
                           decoder->label, image);
    decoder->policy->container_image = xstrdup(image);
    return 0;
}

static const struct {
    const char *name;
    int (*decode)(struct decoder *decoder, struct json_object *object);
} sections[] = {
    {"require", decode_require},     {"filesystem", decode_filesystem},
    {"network", decode_network},     {"env", decode_env},
    {"commands", decode_commands},   {"limits", decode_limits},
    {"container", decode_container}, {"process", decode_process},
};

static void preset_apply(struct policy *policy, enum policy_preset preset)
{
    policy->preset = preset;
    policy->network = preset == PRESET_NONE ? NETWORK_HOST : NETWORK_NONE;
    policy->home = preset == PRESET_SUPPLY_CHAIN || preset == PRESET_STRICT ? HOME_EMPTY : HOME_OVERLAY;
    for (int i = 0; preset != PRESET_NONE && i < DIMENSION_COUNT; i++)
        policy->require[i] = i == DIMENSION_RESOURCES ? REQUIRE_PREFERRED : REQUIRE_REQUIRED;
}

int draft_decode(struct json_object *json, const char *where, enum policy_preset default_preset, struct draft *out,
                 struct error *err)
{
    cleanup_json struct json_object *named = NULL;
    if (json_object_is_type(json, json_type_string)) {
        named = json_new_object();
        json_set(named, "preset", json_object_get(json));
        json = named;
    }

    int preset = (int)default_preset;
    struct json_object *masks = NULL;
    struct json_object *objects[ARRAY_SIZE(sections)] = {0};
    struct field fields[ARRAY_SIZE(sections) + 3] = {
        FIELD_CHOICE("preset", &preset, preset_names, .present = &out->said.preset),
        FIELD_ARRAY("masks", &masks),
        FIELD_STRV("unmask", &out->policy.unmask, .present = &out->said.unmask),
    };
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
        fields[3 + i] = FIELD_OBJECT(sections[i].name, &objects[i]);
    int r = fields_decode(json, where, fields, ARRAY_SIZE(fields), err);
    if (r < 0)
        return r;
    preset_apply(&out->policy, (enum policy_preset)preset);

    struct decoder decoder = {.draft = out, .policy = &out->policy, .err = err};
    snprintf(decoder.label, sizeof(decoder.label), "%s", where);
    r = decode_masks(&decoder, masks);
    if (r == 0)
        r = check_list(&decoder, "unmask", &out->policy.unmask, check_glob);
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(sections); i++) {
        snprintf(decoder.label, sizeof(decoder.label), "%s.%s", where, sections[i].name);
        r = objects[i] ? sections[i].decode(&decoder, objects[i]) : 0;
    }
    if (preset == PRESET_NONE && !out->said.env_allow)
        strv_add(&out->policy.env_allow, "*");
    return r;
}

void draft_free(struct draft *draft)
{
    policy_free(&draft->policy);
}
