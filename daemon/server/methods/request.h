/* One request as a method sees it. Each runs as a task of its own, which is interrupted when the client goes away. */
#pragma once

#include "daemon/server/workspace/workspace.h"
#include "protocol/fields.h"
#include "protocol/limits.h"

struct request {
    struct link link;
    struct connection *connection;
    struct exchange *exchange; /* see dispatch.c */
    const struct method *method;
    struct caller caller;
    struct task *task;
    int64_t received_us;
    bool outlives_client; /* set before the first wait, it keeps the task from being interrupted */
    bool wants_progress;

    struct json_object *id;
    bool has_id;
    struct json_object *params; /* an object, or NULL */
    struct json_object *taken;  /* out of `params`, by REQUEST_TAKE() */

    struct json_object *result; /* an empty object for the method to fill */
    struct buffer more_members; /* optional: the text of an object, whose members follow those of `result` */
};

struct method {
    const char *name;
    int (*handle)(struct request *request, struct error *err);
    enum job_kind job;  /* for a handler that serves several methods */
    bool has_no_params; /* any are refused before the handler is called */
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

/* The same where the other params pass on to the worker: these are taken out of them. */
#define REQUEST_TAKE(request, err, ...) request_take(request, (const struct field[]){__VA_ARGS__, {0}}, err)
int request_take(struct request *request, const struct field *fields, struct error *err);

/* For execute and workspace.create: the members of a struct workspace_spec, whose `source` the caller frees. */
#define WORKSPACE_FIELDS(wanted) \
    FIELD_PATH("source", &(wanted)->source), FIELD_STRING("name", &(wanted)->name), \
        FIELD_CHOICE("mode", (int *)&(wanted)->mode, stage_mode_names), \
        FIELD_CHOICE("backend", (int *)&(wanted)->backend, backend_names), FIELD_ANY("policy", &(wanted)->policy), \
        FIELD_STRING("branch", &(wanted)->branch), FIELD_BOOL("shared_processes", &(wanted)->shared_processes)

/* Sends a notification with the request's id as `request` among the members of `params`, which it takes. */
void request_notify(struct request *request, const char *method, struct json_object *params);

/* Fills `out` with the workspace as the protocol shows it. */
int workspace_describe(struct workspace *workspace, struct json_object *out, struct error *err);

/* A cursor that counts: NULL leaves `ret` alone. */
int cursor_parse(const char *cursor, int64_t *ret, struct error *err);
/* Sets next_cursor; null unless there is `more`. */
void cursor_set_next(struct json_object *result, bool more, int64_t position);
