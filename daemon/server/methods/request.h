/* One request as a method sees it. Each runs as a task of its own, which is interrupted when the client goes away. */
#pragma once

#include "daemon/server/workspace/workspace.h"
#include "protocol/fields.h"
#include "protocol/limits.h"

struct request {
    struct link link;
    struct connection *connection;
    struct caller caller;
    struct task *task;
    int64_t received_us;
    bool outlives_client; /* set before the first wait, it keeps the task from being interrupted */
    bool wants_progress;

    struct json_object *id;
    bool has_id;
    struct json_object *params; /* an object, or NULL */

    struct json_object *result; /* an empty object for the method to fill */
    struct buffer more_members; /* optional: the text of an object, whose members follow those of `result` */
};

struct method {
    const char *name;
    int (*handle)(struct request *request, struct error *err);
};

/* Each table ends with an empty entry. */
extern const struct method daemon_methods[];
extern const struct method policy_methods[];
extern const struct method run_methods[];
extern const struct method workspace_methods[];
extern const struct method change_methods[];
extern const struct method shell_methods[];
extern const struct method file_methods[];
extern const struct method approval_methods[];

#define REQUEST_DECODE(request, err, ...) FIELDS_DECODE((request)->params, "params", err, __VA_ARGS__)

static inline int request_decode_nothing(const struct request *request, struct error *err)
{
    return fields_decode(request->params, "params", NULL, 0, err);
}

/* Sends a notification with the request's id as `request` among the members of `params`, which it takes. */
void request_notify(struct request *request, const char *method, struct json_object *params);

/* For params that pass on to the worker: moves `key`, and `key`_base64, out of them and into `taken`. */
void request_take_param(struct request *request, const char *key, struct json_object *taken);

/* Fills `out` with the workspace as the protocol shows it. */
int workspace_describe(struct workspace *workspace, struct json_object *out, struct error *err);

/* A cursor that counts: NULL leaves `ret` alone. */
int cursor_parse(const char *cursor, int64_t *ret, struct error *err);
/* Sets next_cursor; null unless there is `more`. */
void cursor_set_next(struct json_object *result, bool more, int64_t position);
