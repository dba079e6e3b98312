/* JSON values on top of json-c: strict parsing, and the protocol's rule for bytes. A text field `x` that is not valid
 * UTF-8 carries U+FFFD, and `x_base64` beside it has the exact bytes; for a list, `x_base64` is the whole list. */
#pragma once

#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/base/strv.h"

static inline void json_release(struct json_object **object)
{
    json_object_put(*object);
    *object = NULL;
}

#define cleanup_json CLEANUP(json_release)

/* Parses one document of RFC 8259 and nothing more: see json_check.h. JSON's null is a NULL object. */
int json_parse(const char *text, size_t size, struct json_object **ret, struct error *err);
/* For what one of our own programs wrote: no limit on the count of values, and room for an envelope's depth. */
int json_parse_reply(const char *text, size_t size, struct json_object **ret, struct error *err);
/* The same where anything but an object gives NULL. */
struct json_object *json_parse_object(const char *text);
/* Appends the value on one line. */
void json_write(struct buffer *out, struct json_object *value);
/* The same as a new string. */
char *json_to_text(struct json_object *value);
/* The text of an object, with one more member. */
char *json_text_with(const char *object, const char *key, struct json_object *value);
/* Appends `data` as a quoted string, with U+FFFD for bytes that are not UTF-8. */
void json_write_string(struct buffer *out, const char *data, size_t size);

/* Builders. They take ownership of any object given, and abort when memory runs out. */
struct json_object *json_new_object(void);
/* An object with one text member. */
struct json_object *json_new_object_with(const char *key, const char *text);
struct json_object *json_new_array(void);
/* A string with U+FFFD for bytes that are not UTF-8; NULL gives null. */
struct json_object *json_new_text(const char *text);
/* Stands for `text`, which must be valid JSON on one line, without parsing it. It can only be written. */
struct json_object *json_new_verbatim(const char *text);
void json_set(struct json_object *object, const char *key, struct json_object *value);
void json_set_int(struct json_object *object, const char *key, int64_t value);
void json_set_bool(struct json_object *object, const char *key, bool value);
/* Both add `key`_base64 where it is needed. A NULL text gives null. */
void json_set_string(struct json_object *object, const char *key, const char *text);
void json_set_bytes(struct json_object *object, const char *key, const char *data, size_t size);
void json_set_strv(struct json_object *object, const char *key, const struct strv *strv);
/* A NULL text sets nothing. */
void json_set_optional(struct json_object *object, const char *key, const char *text);
/* Add an empty container and return it, still owned by `object`. */
struct json_object *json_set_object(struct json_object *object, const char *key);
struct json_object *json_set_array(struct json_object *object, const char *key);
void json_append(struct json_object *array, struct json_object *value);
/* Gives `object` references to all members of `more`, which may be NULL. */
void json_merge(struct json_object *object, struct json_object *more);
/* Appends references to all of `more`, which may be NULL. */
void json_extend(struct json_object *array, struct json_object *more);

/* Getters for replies. They never coerce: a missing or mistyped member, or a NULL object, gives the empty value.
 * Requests go through fields.h, which reports mistakes. */
struct json_object *json_get(struct json_object *object, const char *key);
const char *json_get_string(struct json_object *object, const char *key);
bool json_string_is(struct json_object *object, const char *key, const char *text);
int64_t json_get_int(struct json_object *object, const char *key, int64_t fallback);
bool json_get_bool(struct json_object *object, const char *key);
/* Appends the exact bytes of a text field. Returns whether there was one. */
bool json_get_bytes(struct json_object *object, const char *key, struct buffer *out);
/* The exact bytes of a text field as a new string, or NULL. */
char *json_get_path(struct json_object *object, const char *key);
/* 0 for anything but an array. */
size_t json_length(struct json_object *array);
/* Its json_length() items. Never NULL. */
struct json_object *const *json_items(struct json_object *array);

/* Visits the items of an array, which must not change meanwhile; anything else has none. */
#define JSON_EACH(item, array) \
    for (struct json_object *const *item##_ = json_items(array), *const *item##_end = item##_ + json_length(array), \
                                   *item; \
         item##_ < item##_end && (item = *item##_, true); item##_++)
