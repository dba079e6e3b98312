#include "protocol/fields.h"

#include <inttypes.h>
#include <stdio.h>

#include "protocol/base/text.h"

#define BASE64_SUFFIX "_base64"

/* One member on its way into its field. */
struct member {
    const struct field *field;
    struct json_object *value;
    bool base64;
    char label[256];
    struct error *err;
};

static int must_be(const struct member *member, const char *expectation)
{
    return error_raise(member->err, ERROR_INVALID_PARAMS, "%s must be %s", member->label, expectation);
}

static int read_bytes(const struct member *member, struct json_object *value, const char *shape, struct buffer *out)
{
    if (!json_object_is_type(value, json_type_string))
        return must_be(member, shape);
    const char *text = json_object_get_string(value);
    size_t size = (size_t)json_object_get_string_len(value);
    if (!member->base64)
        buffer_append(out, text, size);
    else if (base64_decode(out, text, size) < 0)
        return must_be(member, "valid base64");
    return 0;
}

static int read_text(const struct member *member, struct json_object *value, const char *shape, char **ret)
{
    cleanup_buffer struct buffer bytes = {0};
    int r = read_bytes(member, value, shape, &bytes);
    if (r < 0)
        return r;
    if (strlen(buffer_string(&bytes)) != bytes.size)
        return must_be(member, "free of NUL characters");
    free(*ret);
    *ret = buffer_take(&bytes);
    return 0;
}

static int decode_int(const struct member *member)
{
    const struct field *field = member->field;
    /* json-c saturates, so the extremes stand for any number beyond them. */
    int64_t value = json_object_get_int64(member->value);
    bool whole =
        json_object_is_type(member->value, json_type_int) || (json_object_is_type(member->value, json_type_double) &&
                                                              json_object_get_double(member->value) == (double)value);
    if (!whole || value < field->min || value > field->max || value == INT64_MAX || value == INT64_MIN)
        return error_raise(member->err, ERROR_INVALID_PARAMS, "%s must be an integer from %" PRId64 " to %" PRId64,
                           member->label, field->min, MIN(field->max, INT64_MAX - 1));
    *field->target.integer = value;
    return 0;
}

static int decode_string(const struct member *member)
{
    cleanup_free char *text = NULL;
    int r = read_text(member, member->value, "a string", &text);
    if (r == 0)
        *member->field->target.string = json_object_get_string(member->value);
    return r;
}

static int decode_choice(const struct member *member)
{
    cleanup_free char *text = NULL;
    int r = read_text(member, member->value, "a string", &text);
    if (r < 0)
        return r;

    cleanup_buffer struct buffer names = {0};
    for (int i = 0; member->field->choices[i]; i++) {
        if (string_equal(member->field->choices[i], text)) {
            *member->field->target.choice = i;
            return 0;
        }
        buffer_printf(&names, "%s%s", i > 0 ? ", " : "", member->field->choices[i]);
    }
    return error_raise(member->err, ERROR_INVALID_PARAMS, "%s cannot be \"%.100s\": it must be one of %s",
                       member->label, text, buffer_string(&names));
}

static int decode_strv(const struct member *member)
{
    static const char shape[] = "an array of strings";
    if (!json_object_is_type(member->value, json_type_array))
        return must_be(member, shape);
    JSON_EACH (item, member->value) {
        char *text = NULL;
        int r = read_text(member, item, shape, &text);
        if (r < 0)
            return r;
        strv_take(member->field->target.strv, text);
    }
    return 0;
}

static int decode_env(const struct member *member)
{
    static const char shape[] = "an object of strings";
    if (!json_object_is_type(member->value, json_type_object))
        return must_be(member, shape);
    if (json_object_object_length(member->value) > 4096)
        return must_be(member, "at most 4096 variables");
    json_object_object_foreach (member->value, name, value) {
        if (!name[0] || strchr(name, '='))
            return must_be(member, "keyed by names that are not empty and hold no '='");
        cleanup_free char *text = NULL;
        int r = read_text(member, value, shape, &text);
        if (r < 0)
            return r;
        strv_setenv(member->field->target.strv, name, text);
    }
    return 0;
}

static int decode_json(const struct member *member, enum json_type type, const char *shape)
{
    if (!json_object_is_type(member->value, type))
        return must_be(member, shape);
    *member->field->target.json = member->value;
    return 0;
}

static int decode_key(const struct field *field, const char *where, struct json_object *value, bool base64,
                      struct error *err)
{
    struct member member = {.field = field, .value = value, .base64 = base64, .err = err};
    snprintf(member.label, sizeof(member.label), "%s.%s%s", where, field->name, base64 ? BASE64_SUFFIX : "");
    switch (field->type) {
    case FIELD_TYPE_BOOL:
        if (!json_object_is_type(value, json_type_boolean))
            return must_be(&member, "true or false");
        *field->target.boolean = json_object_get_boolean(value) != field->is_inverted;
        return 0;
    case FIELD_TYPE_INT:
        return decode_int(&member);
    case FIELD_TYPE_STRING:
        return decode_string(&member);
    case FIELD_TYPE_CHOICE:
        return decode_choice(&member);
    case FIELD_TYPE_PATH:
        return read_text(&member, value, "a string", field->target.path);
    case FIELD_TYPE_BYTES:
        return read_bytes(&member, value, "a string", field->target.bytes);
    case FIELD_TYPE_STRV:
        return decode_strv(&member);
    case FIELD_TYPE_ENV:
        return decode_env(&member);
    case FIELD_TYPE_OBJECT:
        return decode_json(&member, json_type_object, "an object");
    case FIELD_TYPE_ARRAY:
        return decode_json(&member, json_type_array, "an array");
    case FIELD_TYPE_ANY:
        *field->target.json = value;
        return 0;
    }
    return -EINVAL;
}

static bool takes_base64(const struct field *field)
{
    return field->type == FIELD_TYPE_PATH || field->type == FIELD_TYPE_BYTES || field->type == FIELD_TYPE_STRV ||
           field->type == FIELD_TYPE_ENV;
}

static int check_key_is_known(const char *key, const char *where, const struct field *fields, size_t count,
                              struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const char *rest = string_starts_with(key, fields[i].name) ? key + strlen(fields[i].name) : NULL;
        if (rest && (!*rest || (takes_base64(&fields[i]) && string_equal(rest, BASE64_SUFFIX))))
            return 0;
    }

    cleanup_buffer struct buffer known = {0};
    for (size_t i = 0; i < count; i++)
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", fields[i].name);
    error_raise(err, ERROR_INVALID_PARAMS, "unknown key \"%.100s\" in %s", key, where);
    return error_hint(err, "%s takes %s", where, count > 0 ? buffer_string(&known) : "no keys");
}

static int decode_field(struct json_object *object, const char *where, const struct field *field, struct error *err)
{
    struct json_object *plain = json_get(object, field->name);
    struct json_object *exact = NULL;
    if (takes_base64(field)) {
        char key[128];
        snprintf(key, sizeof(key), "%s" BASE64_SUFFIX, field->name);
        exact = json_get(object, key);
    }
    if (field->present)
        *field->present = plain || exact;
    if (field->required && !plain && !exact)
        return error_raise(err, ERROR_INVALID_PARAMS, "%s.%s is required", where, field->name);

    /* A client may send back both forms as it got them; the exact one wins. */
    int r = 0;
    if (plain && (!exact || field->type == FIELD_TYPE_ENV))
        r = decode_key(field, where, plain, false, err);
    if (r == 0 && exact)
        r = decode_key(field, where, exact, true, err);
    return r;
}

int fields_decode(struct json_object *object, const char *where, const struct field *fields, size_t count,
                  struct error *err)
{
    if (object && !json_object_is_type(object, json_type_object))
        return error_raise(err, ERROR_INVALID_PARAMS, "%s must be an object", where);

    if (object) {
        json_object_object_foreach (object, key, value) {
            (void)value;
            int r = check_key_is_known(key, where, fields, count, err);
            if (r < 0)
                return r;
        }
    }
    for (size_t i = 0; i < count; i++) {
        int r = decode_field(object, where, &fields[i], err);
        if (r < 0)
            return r;
    }
    return 0;
}
