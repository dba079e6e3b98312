#include "client/sbxctl/policy_file.h"

#include <fcntl.h>
#include <iconv.h>

#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"
#include "protocol/policy/policy.h"

#define LIMIT_POLICY_FILE_BYTES (4 * MIB_BYTES)
#define UTF8_BOM "\xef\xbb\xbf"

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

    r = json_parse(buffer_string(text), text->size, ret, err);
    if (r == 0 && !json_object_is_type(*ret, json_type_object))
        return error_raise(err, ERROR_PARSE, "it must hold a JSON object");
    return r;
}

struct json_object *policy_file_load(struct cli *cli, const char *argument)
{
    /* A preset wins over a file of the same name, which the project could have planted. */
    if (names_find(preset_names, argument) >= 0)
        return json_new_object_with("preset", argument);

    cleanup_buffer struct buffer text = {0};
    int r = read_file_at(AT_FDCWD, argument, LIMIT_POLICY_FILE_BYTES, &text);
    if (r < 0) {
        error_set(&cli->err, r, "the policy '%s' is not a preset, and cannot be read as a file", argument);
        error_hint(&cli->err, "the presets are agent, supply-chain, strict and none");
        cli_fail(cli);
    }
    struct json_object *policy = NULL;
    if (parse_policy(&text, &policy, &cli->err) < 0)
        cli_refuse(cli, cli->err.kind,
                   "a policy is a JSON object such as {\"preset\": \"agent\"}, with no comments or trailing commas",
                   "policy file %s: %s", argument, cli->err.message);
    return policy;
}
