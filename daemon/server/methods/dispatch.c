#include "daemon/server/methods/dispatch.h"

#include "daemon/server/methods/request.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/rpc.h"

/* Each task takes two of the 65,530 mappings that a process may have by default. */
#define LIMIT_TASKS 20000
/* Past the user's limit on open requests, only connections that have few are served. */
#define FEW_REQUESTS 16
/* A reply up to this size is sent even when its user is over the quota on memory. */
#define GUARANTEED_REPLY_BYTES (256 * KIB_BYTES)
/* A batch is answered as a whole, so its replies pile up. They may take this share of that quota. */
#define BATCH_SHARE 2
/* Roughly what json-c allocates for an object and for any other value. */
#define OBJECT_COST 768
#define VALUE_COST 96

/* One line's requests: a batch, or a single one. */
struct exchange {
    struct connection *connection;
    struct json_object *message;
    bool is_batch;
    size_t open;
    struct buffer replies;
    size_t message_bytes;
    size_t charged_bytes;
};

static const struct method *find_method(const char *name)
{
    const struct method *tables[] = {run_methods,       shell_methods,  file_methods,   approval_methods,
                                     workspace_methods, change_methods, policy_methods, daemon_methods};
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        for (const struct method *method = tables[i]; method->name; method++)
            if (strcmp(method->name, name) == 0)
                return method;
    return NULL;
}

static void begin_reply(struct exchange *exchange)
{
    if (exchange->is_batch)
        buffer_append_byte(&exchange->replies, exchange->replies.size == 0 ? '[' : ',');
}

static void add_error(struct exchange *exchange, struct json_object *id, const struct error *err,
                      struct json_object *details)
{
    cleanup_json struct json_object *error = rpc_error_new(err, details);
    begin_reply(exchange);
    rpc_write_reply(&exchange->replies, id, "error", error);
}

static void splice_members(struct buffer *reply, bool result_is_empty, const struct buffer *more)
{
    if (more->size <= strlen("{}"))
        return;
    buffer_truncate(reply, reply->size - strlen("}}"));
    buffer_append(reply, ",", !result_is_empty);
    buffer_append(reply, more->data + 1, more->size - 1);
    buffer_append_byte(reply, '}');
}

static bool is_batch_full(const struct exchange *exchange)
{
    return (int64_t)exchange->replies.size > service.config.quota.buffered_bytes / BATCH_SHARE && exchange->is_batch;
}

static void add_result(struct exchange *exchange, struct request *request)
{
    size_t start = exchange->replies.size;
    bool has_room =
        !is_batch_full(exchange) && !connection_is_over_memory(exchange->connection, exchange->message_bytes);
    begin_reply(exchange);
    rpc_write_reply(&exchange->replies, request->id, "result", request->result);
    splice_members(&exchange->replies, json_object_object_length(request->result) == 0, &request->more_members);
    if (exchange->replies.size - start <= GUARANTEED_REPLY_BYTES || has_room)
        return;

    buffer_truncate(&exchange->replies, start);
    struct error err;
    error_raise(&err, ERROR_BUSY,
                "the request was carried out, but its long reply was dropped: the daemon holds too "
                "much for you already");
    error_hint(&err, "read the replies that are waiting, or send smaller batches; run.get gives a run again");
    if (json_get(request->result, "run"))
        json_set(request->caller.details, "run", json_object_get(json_get(request->result, "run")));
    add_error(exchange, request->id, &err, request->caller.details);
}

static void charge_exchange(struct exchange *exchange, size_t bytes)
{
    exchange->connection->exchange_bytes += bytes - exchange->charged_bytes;
    user_charge(&exchange->charged_bytes, bytes);
}

static void leave_exchange(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    if (--exchange->open > 0) {
        charge_exchange(exchange, exchange->message_bytes + exchange->replies.size);
        return;
    }

    charge_exchange(exchange, 0);
    if (exchange->replies.size > 0) {
        buffer_append_string(&exchange->replies, exchange->is_batch ? "]\n" : "\n");
        connection_send_line(connection, &exchange->replies);
    }
    buffer_free(&exchange->replies);
    json_object_put(exchange->message);
    connection_release(&exchange->connection);
    free(exchange);
}

static void report_progress(void *context, struct json_object *event)
{
    struct request *request = context;
    if (request->wants_progress && !connection_is_congested(request->connection))
        request_notify(request, "workspace.progress", json_object_get(event));
}

static int handle(struct request *request, struct error *err)
{
    if (request->method->has_no_params && fields_decode(request->params, "params", NULL, 0, err) < 0)
        return err->code;
    if (!string_starts_with(request->method->name, "file."))
        return request->method->handle(request, err);
    if (!connection_begin_file_call(request->connection))
        return error_raise(err, ERROR_IO, "the file call was cancelled before its turn");
    int r = request->method->handle(request, err);
    connection_end_file_call(request->connection);
    return r;
}

static void run_call(void *argument)
{
    cleanup_free struct request *request = argument;
    CLEANUP(connection_release) struct connection *connection = connection_ref(request->connection);

    user_await_recovery();
    struct error err = {0};
    int r = handle(request, &err);
    if (r < 0 && !err.message[0])
        error_set(&err, r, "%s failed", request->method->name);
    if (request->has_id && connection->fd >= 0) {
        if (r < 0)
            add_error(request->exchange, request->id, &err, request->caller.details);
        else
            add_result(request->exchange, request);
    }

    json_object_put(request->taken);
    json_object_put(request->result);
    json_object_put(request->caller.details);
    buffer_free(&request->more_members);
    leave_exchange(request->exchange);
    list_remove(&connection->requests, &request->link);
    user.requests--;
    connection_review(connection);
}

static int check_capacity(const struct connection *connection, struct error *err)
{
    bool is_within_limit = user.requests < LIMIT_USER_REQUESTS || connection->requests.count < FEW_REQUESTS;
    if (is_within_limit && tasks_alive() < LIMIT_TASKS)
        return 0;
    return error_raise(err, ERROR_BUSY, "too many requests are open: you have %ld", (long)user.requests);
}

static void start_call(struct exchange *exchange, const struct rpc_request *decoded, const struct method *method)
{
    struct connection *connection = exchange->connection;
    struct request *request = xmalloc(sizeof(*request));
    *request = (struct request){
        .exchange = exchange,
        .method = method,
        .connection = connection,
        .caller = {&connection->credentials, json_new_object(), report_progress, request},
        .received_us = monotonic_us(),
        .id = decoded->id,
        .has_id = decoded->has_id,
        .params = decoded->params,
        .result = json_new_object(),
    };
    exchange->open++;
    user.requests++;
    list_append(&connection->requests, &request->link);
    request->task = task_start(run_call, request);
}

static void dispatch_request(struct exchange *exchange, struct json_object *message)
{
    struct rpc_request decoded;
    struct error err;
    int r = rpc_request_decode(message, &decoded, &err);
    const struct method *method = r == 0 ? find_method(decoded.method) : NULL;
    if (r == 0 && !method)
        r = error_raise(&err, ERROR_METHOD_NOT_FOUND, "there is no method \"%.100s\"", decoded.method);
    if (r == 0)
        r = check_capacity(exchange->connection, &err);

    if (r == 0)
        start_call(exchange, &decoded, method);
    else if (decoded.has_id || err.kind == ERROR_INVALID_REQUEST)
        add_error(exchange, decoded.id, &err, NULL);
}

static size_t estimate_memory(const char *line, size_t size)
{
    size_t objects = 0;
    size_t values = 0;
    for (size_t i = 0; i < size; i++) {
        objects += line[i] == '{';
        values += line[i] == ',';
    }
    /* Those characters also occur inside strings. */
    return size + MIN(objects * OBJECT_COST + values * VALUE_COST, (size_t)LIMIT_REQUEST_VALUES * VALUE_COST);
}

static int parse_line(const char *line, size_t size, struct json_object **ret, struct error *err)
{
    int r = json_parse(line, size, ret, err);
    if (r < 0 || !json_object_is_type(*ret, json_type_array))
        return r;
    if (json_length(*ret) == 0)
        return error_raise(err, ERROR_INVALID_REQUEST, "a batch must hold at least one request");
    if (json_length(*ret) > LIMIT_BATCH_REQUESTS)
        return error_raise(err, ERROR_LIMIT_EXCEEDED, "a batch may hold %d requests", LIMIT_BATCH_REQUESTS);
    return 0;
}

void dispatch_line(struct connection *connection, const char *line, size_t size)
{
    if (strspn(line, " \t\r") >= size)
        return;
    cleanup_json struct json_object *message = NULL;
    struct error err;
    if (parse_line(line, size, &message, &err) < 0) {
        dispatch_error(connection, &err);
        return;
    }

    struct exchange *exchange = xmalloc(sizeof(*exchange));
    *exchange = (struct exchange){
        .connection = connection_ref(connection),
        .message = json_object_get(message),
        .is_batch = json_object_is_type(message, json_type_array),
        .open = 1,
        .message_bytes = estimate_memory(line, size),
    };
    if (!exchange->is_batch)
        dispatch_request(exchange, message);
    for (size_t i = 0; i < json_length(message); i++)
        dispatch_request(exchange, json_object_array_get_idx(message, i));
    leave_exchange(exchange);
}

void dispatch_error(struct connection *connection, const struct error *err)
{
    struct exchange exchange = {.connection = connection};
    add_error(&exchange, NULL, err, NULL);
    buffer_append_byte(&exchange.replies, '\n');
    connection_send_line(connection, &exchange.replies);
}
