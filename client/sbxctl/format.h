/* Numbers, times and commands as people read them. Nothing here escapes: print.h does. */
#pragma once

#include "protocol/json.h"

/* Returned by value, so that `format_count(n).text` can be an argument. */
struct phrase {
    char text[128];
};

/* The protocol's names, in the order of enum change_op. Ends with NULL. */
extern const char *const change_op_names[];

struct phrase format_phrase(const char *format, ...) PRINTF_LIKE(1, 2);
/* 31,204 */
struct phrase format_count(int64_t count);
/* 1 change; 2 changes */
struct phrase format_counted(int64_t count, const char *noun);
/* 3 changes (2 added, 1 modified), from a summary object. */
struct phrase format_summary(struct json_object *summary);
/* 1.7 MiB */
struct phrase format_size(int64_t bytes);
/* 12 ms; 1.5 s; 3 min 20 s */
struct phrase format_duration(int64_t ms);
/* 5 min ago */
struct phrase format_age(int64_t at_ms);
/* 2025-03-01 14:02:11, in local time. */
struct phrase format_time(int64_t at_ms);
/* SIGTERM */
struct phrase format_signal(int64_t number);

/* A string member, or `fallback`. */
const char *format_member(struct json_object *object, const char *key, const char *fallback);
/* An item of an array as text, never NULL. */
const char *format_item(struct json_object *array, size_t index);
/* The items with ", " between them, as a new string. */
char *format_list(struct json_object *array);
/* What one of the steps of workspace.history did, as a new string. */
char *format_step(struct json_object *step);
/* The `command` or the quoted `argv` of a run or an approval, as a new string. */
char *format_command(struct json_object *run);
