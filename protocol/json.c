#include "protocol/json.h"

#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/text.h"
#include "protocol/json_check.h"
#include "protocol/limits.h"

#define REPLY_DEPTH (2 * LIMIT_JSON_DEPTH)
#define KEY_BYTES 128

static struct json_object *checked(struct json_object *value)
{
    if (!value)
        out_of_memory();
    return value;
}

static int parse(const char *text, size_t size, const struct json_bounds *bounds, struct json_object **ret,
                 struct error *err)
{
    if (size >= INT32_MAX)
        return error_raise(err, ERROR_LIMIT_EXCEEDED, "a JSON document of %zu bytes is too large", size);
    int r = json_check(text, size, bounds, err);
    if (r < 0)
        return r;

    struct json_tokener *tokener = json_tokener_new_ex((int)bounds->depth + 1);
    if (!tokener)
        out_of_memory();
    struct json_object *value = json_tokener_parse_ex(tokener, text, (int)size);
    /* Only the end of the input tells json-c that a bare number or literal is complete. */
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        value = json_tokener_parse_ex(tokener, "", 1);
    enum json_tokener_error status = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (status != json_tokener_success)
        return error_raise(err, ERROR_PARSE, "invalid JSON: %s", json_tokener_error_desc(status));
    *ret = value;
    return 0;
}

int json_parse(const char *text, size_t size, struct json_object **ret, struct error *err)
{
    return parse(text, size, &(struct json_bounds){LIMIT_JSON_DEPTH, LIMIT_REQUEST_VALUES}, ret, err);
}

int json_parse_reply(const char *text, size_t size, struct json_object **ret, struct error *err)
{
    return parse(text, size, &(struct json_bounds){REPLY_DEPTH, SIZE_MAX}, ret, err);
}

struct json_object *json_parse_object(const char *text)
{
    struct json_object *value = NULL;
    if (json_parse_reply(text, strlen(text), &value, NULL) == 0 && !json_object_is_type(value, json_type_object))
        json_release(&value);
    return value;
}

static void write_escape(struct buffer *out, unsigned char byte)
{
    static const char letters[128] = {['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    static const char hex[] = "0123456789abcdef";
    if (byte >= 0x80)
        buffer_append_string(out, "\xef\xbf\xbd");
    else if (letters[byte])
        buffer_append(out, (char[]){'\\', letters[byte]}, 2);
    else
        buffer_append(out, (char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15]}, 6);
}

void json_write_string(struct buffer *out, const char *data, size_t size)
{
    buffer_append_byte(out, '"');
    size_t plain_from = 0;
    for (size_t at = 0; at < size;) {
        unsigned char byte = (unsigned char)data[at];
        size_t length =
            byte >= 0x80 ? utf8_char_length(data + at, size - at) : byte >= 0x20 && byte != '"' && byte != '\\';
        if (length > 0) {
            at += length;
            continue;
        }
        buffer_append(out, data + plain_from, at - plain_from);
        write_escape(out, byte);
        plain_from = ++at;
    }
    if (size > plain_from)
        buffer_append(out, data + plain_from, size - plain_from);
    buffer_append_byte(out, '"');
}

/* json-c holds the upper half of the unsigned numbers too, which read as INT64_MAX. */
static bool is_plain_int(struct json_object *value)
{
    return json_object_is_type(value, json_type_int) && json_object_get_int64(value) != INT64_MAX;
}

static void write_int(struct buffer *out, int64_t value)
{
    char digits[24];
    char *start = digits + sizeof(digits);
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--start = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (value < 0)
        *--start = '-';
    buffer_append(out, start, (size_t)(digits + sizeof(digits) - start));
}

/* json-c's own writer keeps a second copy of the text inside the value, which doubles the cost of large replies. */
void json_write(struct buffer *out, struct json_object *value)
{
    if (json_object_is_type(value, json_type_string)) {
        json_write_string(out, json_object_get_string(value), (size_t)json_object_get_string_len(value));
    } else if (json_object_is_type(value, json_type_array)) {
        buffer_append_byte(out, '[');
        for (size_t i = 0; i < json_length(value); i++) {
            buffer_append(out, ",", i > 0);
            json_write(out, json_object_array_get_idx(value, i));
        }
        buffer_append_byte(out, ']');
    } else if (json_object_is_type(value, json_type_object)) {
        buffer_append_byte(out, '{');
        size_t start = out->size;
        json_object_object_foreach (value, key, member) {
            buffer_append(out, ",", out->size > start);
            json_write_string(out, key, strlen(key));
            buffer_append_byte(out, ':');
            json_write(out, member);
        }
        buffer_append_byte(out, '}');
    } else if (is_plain_int(value)) {
        write_int(out, json_object_get_int64(value));
    } else if (json_object_is_type(value, json_type_boolean)) {
        buffer_append_string(out, json_object_get_boolean(value) ? "true" : "false");
    } else {
        buffer_append_string(out, json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN));
    }
}

char *json_to_text(struct json_object *value)
{
    struct buffer text = {0};
    json_write(&text, value);
    return buffer_take(&text);
}

char *json_text_with(const char *object, const char *key, struct json_object *value)
{
    struct buffer text = {0};
    buffer_append(&text, object, (size_t)(strrchr(object, '}') - object));
    buffer_append(&text, ",", strchr(object, '"') != NULL);
    json_write_string(&text, key, strlen(key));
    buffer_append_byte(&text, ':');
    json_write(&text, value);
    buffer_append_byte(&text, '}');
    return buffer_take(&text);
}

struct json_object *json_new_object(void)
{
    return checked(json_object_new_object());
}

struct json_object *json_new_object_with(const char *key, const char *text)
{
    struct json_object *object = json_new_object();
    json_set_string(object, key, text);
    return object;
}

struct json_object *json_new_array(void)
{
    return checked(json_object_new_array());
}

static struct json_object *new_string(const char *data, size_t size)
{
    return checked(json_object_new_string_len(size > 0 ? data : "", (int)size));
}

static struct json_object *new_lossy(const char *data, size_t size)
{
    cleanup_buffer struct buffer lossy = {0};
    utf8_append_lossy(&lossy, data, size);
    return new_string(lossy.data, lossy.size);
}

static struct json_object *new_base64(const char *data, size_t size)
{
    cleanup_buffer struct buffer encoded = {0};
    base64_encode(&encoded, data, size);
    return new_string(encoded.data, encoded.size);
}

struct json_object *json_new_text(const char *text)
{
    if (!text)
        return NULL;
    size_t size = strlen(text);
    return utf8_is_valid(text, size) ? new_string(text, size) : new_lossy(text, size);
}

struct json_object *json_new_verbatim(const char *text)
{
    /* A number is the one kind of value that json-c lets carry its own spelling. */
    return checked(json_object_new_double_s(0, text));
}

void json_set(struct json_object *object, const char *key, struct json_object *value)
{
    if (json_object_object_add(object, key, value) < 0)
        out_of_memory();
}

void json_set_int(struct json_object *object, const char *key, int64_t value)
{
    json_set(object, key, checked(json_object_new_int64(value)));
}

void json_set_bool(struct json_object *object, const char *key, bool value)
{
    json_set(object, key, checked(json_object_new_boolean(value)));
}

static const char *base64_key(const char *key, char scratch[static KEY_BYTES])
{
    snprintf(scratch, KEY_BYTES, "%s_base64", key);
    return scratch;
}

void json_set_bytes(struct json_object *object, const char *key, const char *data, size_t size)
{
    if (utf8_is_valid(data, size)) {
        json_set(object, key, new_string(data, size));
        return;
    }
    char scratch[KEY_BYTES];
    json_set(object, key, new_lossy(data, size));
    json_set(object, base64_key(key, scratch), new_base64(data, size));
}

void json_set_string(struct json_object *object, const char *key, const char *text)
{
    if (text)
        json_set_bytes(object, key, text, strlen(text));
    else
        json_set(object, key, NULL);
}

void json_set_optional(struct json_object *object, const char *key, const char *text)
{
    if (text)
        json_set_string(object, key, text);
}

void json_set_strv(struct json_object *object, const char *key, const struct strv *strv)
{
    bool valid = true;
    struct json_object *texts = json_set_array(object, key);
    STRV_EACH (item, strv) {
        json_append(texts, json_new_text(item));
        valid &= utf8_is_valid(item, strlen(item));
    }
    if (valid)
        return;

    char scratch[KEY_BYTES];
    struct json_object *exact = json_set_array(object, base64_key(key, scratch));
    STRV_EACH (item, strv)
        json_append(exact, new_base64(item, strlen(item)));
}

struct json_object *json_set_object(struct json_object *object, const char *key)
{
    struct json_object *child = json_new_object();
    json_set(object, key, child);
    return child;
}

struct json_object *json_set_array(struct json_object *object, const char *key)
{
    struct json_object *child = json_new_array();
    json_set(object, key, child);
    return child;
}

void json_append(struct json_object *array, struct json_object *value)
{
    if (json_object_array_add(array, value) < 0)
        out_of_memory();
}

void json_merge(struct json_object *object, struct json_object *more)
{
    if (!json_object_is_type(more, json_type_object))
        return;
    json_object_object_foreach (more, key, value)
        json_set(object, key, json_object_get(value));
}

void json_extend(struct json_object *array, struct json_object *more)
{
    JSON_EACH (item, more)
        json_append(array, json_object_get(item));
}

struct json_object *json_get(struct json_object *object, const char *key)
{
    struct json_object *member = NULL;
    return json_object_object_get_ex(object, key, &member) ? member : NULL;
}

static struct json_object *get_typed(struct json_object *object, const char *key, enum json_type type)
{
    struct json_object *member = json_get(object, key);
    return json_object_is_type(member, type) ? member : NULL;
}

const char *json_get_string(struct json_object *object, const char *key)
{
    return json_object_get_string(get_typed(object, key, json_type_string));
}

bool json_string_is(struct json_object *object, const char *key, const char *text)
{
    return string_equal(json_get_string(object, key), text);
}

int64_t json_get_int(struct json_object *object, const char *key, int64_t fallback)
{
    struct json_object *member = get_typed(object, key, json_type_int);
    return member ? json_object_get_int64(member) : fallback;
}

bool json_get_bool(struct json_object *object, const char *key)
{
    return json_object_get_boolean(get_typed(object, key, json_type_boolean));
}

bool json_get_bytes(struct json_object *object, const char *key, struct buffer *out)
{
    char scratch[KEY_BYTES];
    struct json_object *exact = get_typed(object, base64_key(key, scratch), json_type_string);
    if (exact)
        return base64_decode(out, json_object_get_string(exact), (size_t)json_object_get_string_len(exact)) == 0;

    struct json_object *text = get_typed(object, key, json_type_string);
    if (text)
        buffer_append(out, json_object_get_string(text), (size_t)json_object_get_string_len(text));
    return text != NULL;
}

char *json_get_path(struct json_object *object, const char *key)
{
    cleanup_buffer struct buffer path = {0};
    return json_get_bytes(object, key, &path) ? buffer_take(&path) : NULL;
}

size_t json_length(struct json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

struct json_object *const *json_items(struct json_object *array)
{
    static void *none[1];
    return (void *)(json_length(array) > 0 ? json_object_get_array(array)->array : none);
}
