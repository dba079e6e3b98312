/* The envelopes of JSON-RPC 2.0. */
#pragma once

#include "protocol/json.h"

/* A request's members, borrowed from the message. */
struct rpc_request {
    const char *method;
    struct json_object *params; /* an object, or NULL */
    struct json_object *id;
    bool has_id; /* false for a notification */
};

/* After a failure `ret` still has the id, if the message had a usable one. */
int rpc_request_decode(struct json_object *message, struct rpc_request *ret, struct error *err);

/* The `error` member of a reply. The members of `details`, which may be NULL, join its `data`. */
struct json_object *rpc_error_new(const struct error *err, struct json_object *details);
/* The reverse. Returns the error's code. */
int rpc_error_decode(struct json_object *error, struct error *ret);

/* Appends a reply, with no newline. `member` is "result" or "error". */
void rpc_write_reply(struct buffer *out, struct json_object *id, const char *member, struct json_object *value);
/* Appends a notification and its newline. */
void rpc_write_notification(struct buffer *out, const char *method, struct json_object *params);
