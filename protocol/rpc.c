#include "protocol/rpc.h"

#include "protocol/base/text.h"

#define SERVER_ERROR (-32000)

static const int standard_codes[ERROR_KIND_COUNT] = {
    [ERROR_PARSE] = -32700,          [ERROR_INVALID_REQUEST] = -32600, [ERROR_METHOD_NOT_FOUND] = -32601,
    [ERROR_INVALID_PARAMS] = -32602, [ERROR_INTERNAL] = -32603,
};

static bool is_usable_id(struct json_object *id)
{
    enum json_type type = json_object_get_type(id);
    return type == json_type_null || type == json_type_int || type == json_type_double ||
           (type == json_type_string && json_object_get_string_len(id) <= 1024);
}

static const char *text_without_nul(struct json_object *message, const char *key)
{
    const char *text = json_get_string(message, key);
    return text && strlen(text) == (size_t)json_object_get_string_len(json_get(message, key)) ? text : NULL;
}

int rpc_request_decode(struct json_object *message, struct rpc_request *ret, struct error *err)
{
    *ret = (struct rpc_request){0};
    if (!json_object_is_type(message, json_type_object))
        return error_raise(err, ERROR_INVALID_REQUEST, "a request must be an object");

    struct json_object *id = NULL;
    ret->has_id = json_object_object_get_ex(message, "id", &id);
    if (!is_usable_id(id))
        return error_raise(err, ERROR_INVALID_REQUEST, "id must be a number, null or a string of up to 1024 bytes");
    ret->id = id;

    json_object_object_foreach (message, key, value) {
        (void)value;
        if (!string_equal(key, "jsonrpc") && !string_equal(key, "id") && !string_equal(key, "method") &&
            !string_equal(key, "params"))
            return error_raise(err, ERROR_INVALID_REQUEST, "unknown key \"%.100s\" in the request", key);
    }
    if (!string_equal(text_without_nul(message, "jsonrpc"), "2.0"))
        return error_raise(err, ERROR_INVALID_REQUEST, "jsonrpc must be \"2.0\"");
    ret->method = text_without_nul(message, "method");
    if (!ret->method)
        return error_raise(err, ERROR_INVALID_REQUEST, "method must be a string");

    struct json_object *params = json_get(message, "params");
    if (json_object_is_type(params, json_type_object))
        ret->params = params;
    else if (json_length(params) > 0)
        return error_raise(err, ERROR_INVALID_PARAMS, "params must be named: send an object, not an array");
    else if (params && !json_object_is_type(params, json_type_array))
        return error_raise(err, ERROR_INVALID_REQUEST, "params must be an object");
    return 0;
}

struct json_object *rpc_error_new(const struct error *err, struct json_object *details)
{
    struct json_object *error = json_new_object();
    json_set_int(error, "code", standard_codes[err->kind] ? standard_codes[err->kind] : SERVER_ERROR);
    json_set(error, "message", json_new_text(err->message));

    struct json_object *data = json_set_object(error, "data");
    json_merge(data, details);
    if (!standard_codes[err->kind])
        json_set_string(data, "kind", error_kind_name(err->kind));
    json_set(data, "hint", json_new_text(error_advice(err)));
    return error;
}

int rpc_error_decode(struct json_object *error, struct error *ret)
{
    struct json_object *data = json_get(error, "data");
    enum error_kind kind = error_kind_from_name(json_get_string(data, "kind"));
    int64_t code = json_get_int(error, "code", SERVER_ERROR);
    for (int i = 0; i < ERROR_KIND_COUNT; i++)
        if (standard_codes[i] && standard_codes[i] == code)
            kind = (enum error_kind)i;

    const char *message = json_get_string(error, "message");
    const char *hint = json_get_string(data, "hint");
    int r = error_raise(ret, kind, "%s", message ? message : "the reply holds an error with no message");
    if (hint)
        error_hint(ret, "%s", hint);
    return r;
}

void rpc_write_reply(struct buffer *out, struct json_object *id, const char *member, struct json_object *value)
{
    buffer_append_string(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    json_write(out, id);
    buffer_printf(out, ",\"%s\":", member);
    json_write(out, value);
    buffer_append_byte(out, '}');
}

void rpc_write_notification(struct buffer *out, const char *method, struct json_object *params)
{
    buffer_printf(out, "{\"jsonrpc\":\"2.0\",\"method\":\"%s\",\"params\":", method);
    json_write(out, params);
    buffer_append_string(out, "}\n");
}
