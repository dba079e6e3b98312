/* Decodes a JSON object through a table of typed fields. Nothing is coerced, an unknown key is an error that names
 * it, and null counts as absent. A field that is absent leaves its target, and so the caller's default, alone.
 *
 *     cleanup_free char *path = NULL;
 *     int64_t limit = DEFAULT_PAGE_ITEMS;
 *     int r = FIELDS_DECODE(params, "params", err, FIELD_PATH("path", &path, .required = true),
 *                           FIELD_INT("limit", &limit, 1, LIMIT_PAGE_ITEMS));
 *
 * Owned targets belong to the caller even after a failure. */
#pragma once

#include "protocol/json.h"

enum field_type {
    FIELD_TYPE_BOOL,
    FIELD_TYPE_INT,
    FIELD_TYPE_STRING,
    FIELD_TYPE_CHOICE,
    FIELD_TYPE_PATH,
    FIELD_TYPE_BYTES,
    FIELD_TYPE_STRV,
    FIELD_TYPE_ENV,
    FIELD_TYPE_OBJECT,
    FIELD_TYPE_ARRAY,
    FIELD_TYPE_ANY,
};

struct field {
    const char *name;
    enum field_type type;
    union {
        bool *boolean;
        int64_t *integer;
        const char **string;
        int *choice;
        char **path;
        struct buffer *bytes;
        struct strv *strv;
        struct json_object **json;
    } target;
    int64_t min;
    int64_t max;
    const char *const *choices; /* ends with NULL */
    bool required;
    bool is_inverted; /* the target of a bool gets the opposite */
    bool *present;
};

#define FIELD_OF_(key, kind, member, where, ...) \
    ((struct field){.name = (key), .type = (kind), .target.member = (where), __VA_ARGS__})

#define FIELD_BOOL(key, to, ...) FIELD_OF_(key, FIELD_TYPE_BOOL, boolean, to, __VA_ARGS__)
#define FIELD_INT(key, to, low, high, ...) \
    FIELD_OF_(key, FIELD_TYPE_INT, integer, to, .min = (low), .max = (high), __VA_ARGS__)
/* Text without NUL, borrowed from the object. */
#define FIELD_STRING(key, to, ...) FIELD_OF_(key, FIELD_TYPE_STRING, string, to, __VA_ARGS__)
/* The index of one of `names`. */
#define FIELD_CHOICE(key, to, names, ...) FIELD_OF_(key, FIELD_TYPE_CHOICE, choice, to, .choices = (names), __VA_ARGS__)
/* The next four are owned, and may come as `key`_base64. Bytes without NUL: */
#define FIELD_PATH(key, to, ...) FIELD_OF_(key, FIELD_TYPE_PATH, path, to, __VA_ARGS__)
/* Any bytes: */
#define FIELD_BYTES(key, to, ...) FIELD_OF_(key, FIELD_TYPE_BYTES, bytes, to, __VA_ARGS__)
/* A list of strings without NUL, appended to the target: */
#define FIELD_STRV(key, to, ...) FIELD_OF_(key, FIELD_TYPE_STRV, strv, to, __VA_ARGS__)
/* An object of strings, as a list of NAME=VALUE; `key`_base64 adds to `key`, value by value: */
#define FIELD_ENV(key, to, ...) FIELD_OF_(key, FIELD_TYPE_ENV, strv, to, __VA_ARGS__)
/* Borrowed from the object: */
#define FIELD_OBJECT(key, to, ...) FIELD_OF_(key, FIELD_TYPE_OBJECT, json, to, __VA_ARGS__)
#define FIELD_ARRAY(key, to, ...) FIELD_OF_(key, FIELD_TYPE_ARRAY, json, to, __VA_ARGS__)
#define FIELD_ANY(key, to, ...) FIELD_OF_(key, FIELD_TYPE_ANY, json, to, __VA_ARGS__)

/* `where` names the object in messages, as in "policy.network". A NULL object is an empty one. */
int fields_decode(struct json_object *object, const char *where, const struct field *fields, size_t count,
                  struct error *err);

#define FIELDS_DECODE(object, where, err, ...) \
    ({ \
        const struct field fields_[] = {__VA_ARGS__}; \
        fields_decode(object, where, fields_, ARRAY_SIZE(fields_), err); \
    })
