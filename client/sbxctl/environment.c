#include "client/sbxctl/environment.h"

#include "client/sbxctl/attributes.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

static struct json_object *member_object(struct json_object *params, const char *key)
{
    struct json_object *object = json_get(params, key);
    return object ? object : json_set_object(params, key);
}

static void add_variable(struct json_object *params, const char *key, const char *name, const char *value)
{
    if (utf8_is_valid(value, strlen(value))) {
        json_set_string(member_object(params, key), name, value);
        return;
    }
    cleanup_free char *exact_key = xasprintf("%s_base64", key);
    cleanup_buffer struct buffer encoded = {0};
    base64_encode(&encoded, value, strlen(value));
    json_set_string(member_object(params, exact_key), name, encoded.data);
}

void environment_inherit(struct json_object *params)
{
    for (char **entry = environ; entry && *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        if (length == 0 || !(*entry)[length] || !utf8_is_valid(*entry, length))
            continue;
        cleanup_free char *name = xmemdup(*entry, length);
        add_variable(params, "inherit_env", name, *entry + length + 1);
    }
}

void environment_set(struct json_object *params, const struct strv *settings)
{
    attributes_inherit(params);
    STRV_EACH (setting, settings) {
        size_t length = strcspn(setting, "=");
        cleanup_free char *name = xmemdup(setting, length);
        const char *value = setting[length] ? setting + length + 1 : getenv(name);
        if (value)
            add_variable(params, "env", name, value);
    }
}
