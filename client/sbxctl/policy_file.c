#include "client/sbxctl/policy_file.h"

#include <fcntl.h>
#include <iconv.h>

#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

#define LIMIT_POLICY_FILE_BYTES (4 * MIB_BYTES)
#define UTF8_BOM "\xef\xbb\xbf"

/* A preset wins over a file of the same name, which the project could have planted. */
static bool is_preset(const char *name)
{
    static const char *const presets[] = {"agent", "supply-chain", "strict", "none"};
    for (size_t i = 0; i < ARRAY_SIZE(presets); i++)
        if (string_equal(name, presets[i]))
            return true;
    return false;
}

/* By the byte order mark, or without one by the zero half of the first character, which in JSON is ASCII. */
static const char *utf16_encoding(const struct buffer *text)
{
    if (text->size < 2)
        return NULL;
    if (string_starts_with(text->data, "\xfe\xff") || text->data[0] == '\0')
        return "UTF-16BE";
    return string_starts_with(text->data, "\xff\xfe") || text->data[1] == '\0' ? "UTF-16LE" : NULL;
}

static int convert_to_utf8(struct buffer *text, const char *encoding, struct error *err)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return error_set(err, -errno, "cannot convert from %s", encoding);

    cleanup_buffer struct buffer converted = {0};
    char *in = text->data;
    size_t in_left = text->size;
    size_t room = 2 * text->size;
    char *out = buffer_reserve(&converted, room);
    size_t out_left = room;
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
    if (in_left > 0)
        return error_raise(err, ERROR_PARSE, "invalid %s at byte %zu", encoding, text->size - in_left);
    buffer_commit(&converted, room - out_left);
    buffer_truncate(text, 0);
    buffer_append(text, converted.data, converted.size);
    return 0;
}

static int parse_policy(struct buffer *text, struct json_object **ret, struct error *err)
{
    const char *encoding = utf16_encoding(text);
    int r = encoding ? convert_to_utf8(text, encoding, err) : 0;
    if (r < 0)
        return r;
    if (string_starts_with(buffer_string(text), UTF8_BOM))
        buffer_consume(text, strlen(UTF8_BOM));

    cleanup_json struct json_object *policy = NULL;
    r = json_parse(buffer_string(text), text->size, &policy, err);
    if (r < 0)
        return r;
    if (!json_object_is_type(policy, json_type_object))
        return error_raise(err, ERROR_PARSE, "it must hold a JSON object");
    *ret = TAKE_PTR(policy);
    return 0;
}

int policy_file_load(const char *argument, struct json_object **ret, struct error *err)
{
    if (is_preset(argument)) {
        *ret = json_new_object();
        json_set_string(*ret, "preset", argument);
        return 0;
    }

    cleanup_buffer struct buffer text = {0};
    int r = read_file_at(AT_FDCWD, argument, LIMIT_POLICY_FILE_BYTES, &text);
    if (r < 0) {
        r = error_set(err, r, "the policy '%s' is not a preset, and cannot be read as a file", argument);
        error_hint(err, "the presets are agent, supply-chain, strict and none");
        return r;
    }
    r = parse_policy(&text, ret, err);
    if (r < 0) {
        error_prefix(err, "policy file %s", argument);
        error_hint(err,
                   "a policy is a JSON object such as {\"preset\": \"agent\"}, with no comments or trailing commas");
    }
    return r;
}

int policy_file_amend(struct json_object *policy, const char *section, const char *key, const char *value,
                      struct error *err)
{
    struct json_object *object = json_get(policy, section);
    if (object && !json_object_is_type(object, json_type_object))
        return error_raise(err, ERROR_INVALID_PARAMS, "policy.%s must be an object", section);
    json_set_string(object ? object : json_set_object(policy, section), key, value);
    return 0;
}
