#include "daemon/server/methods/run_request.h"

#include "daemon/server/methods/connection.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/rpc.h"

/* Commands that wait for a shell hold no place, so they need a bound of their own. */
#define LIMIT_WAITING_RUNS 1024

struct streamer {
    struct request *request;
    bool raw;
    struct buffer held[2]; /* the first bytes of a character whose rest has not come yet */
};

struct run_request run_request_new(const struct request *request)
{
    return (struct run_request){
        .spec.timeout_ms = DEFAULT_TIMEOUT_MS,
        .spec.max_output_bytes = DEFAULT_OUTPUT_BYTES,
        .spec.requested_us = request->received_us,
        .yield_ms = -1,
    };
}

void run_request_free(struct run_request *asked)
{
    run_spec_free(&asked->spec);
}

int run_request_check(struct request *request, struct run_request *asked, struct error *err)
{
    if (asked->raw_output && !asked->stream)
        return error_raise(err, ERROR_INVALID_PARAMS, "params.raw_output needs params.stream");
    if ((int64_t)user.runs.count >= service.config.quota.runs + LIMIT_WAITING_RUNS)
        return error_raise(err, ERROR_BUSY, "%d of your commands are waiting for their turn", LIMIT_WAITING_RUNS);
    /* The result says when output was cut, so a request for more than can be kept need not fail. */
    asked->spec.max_output_bytes = MIN(asked->spec.max_output_bytes, LIMIT_OUTPUT_BYTES);
    request->outlives_client = asked->detach;

    if (!asked->metadata)
        return 0;
    cleanup_free char *text = json_to_text(asked->metadata);
    if (strlen(text) > LIMIT_METADATA_BYTES)
        return error_raise(err, ERROR_LIMIT_EXCEEDED, "params.metadata is over the limit of %ld bytes",
                           LIMIT_METADATA_BYTES);
    /* As text it costs a fraction of the memory, for as long as the run lasts. */
    asked->spec.metadata = json_new_verbatim(text);
    asked->metadata = NULL;
    json_object_object_del(request->params, "metadata");
    return 0;
}

static void on_started(void *context, const struct run *run)
{
    struct streamer *streamer = context;
    struct json_object *params = json_new_object_with("run", run->id);
    json_set_string(params, "workspace", run->workspace->id);
    request_notify(streamer->request, "run.started", params);
}

static void on_suspended(void *context, const struct run *run)
{
    request_notify(((struct streamer *)context)->request, "run.stopped", json_new_object_with("run", run->id));
}

static void send_output(struct streamer *streamer, const struct run *run, int stream, const char *data, size_t size)
{
    if (size == 0)
        return;
    cleanup_json struct json_object *params = json_new_object_with("run", run->id);
    json_set_string(params, "stream", stream_names[stream]);
    if (streamer->raw)
        json_set_int(params, "bytes", (int64_t)size);
    else
        json_set_bytes(params, "data", data, size);
    cleanup_buffer struct buffer line = {0};
    rpc_write_notification(&line, "run.output", params);
    connection_send(streamer->request->connection, &line, data, streamer->raw ? size : 0);
}

static void on_output(void *context, const struct run *run, int stream, const char *data, size_t size)
{
    struct streamer *streamer = context;
    if (streamer->raw) {
        send_output(streamer, run, stream, data, size);
        return;
    }
    struct buffer *held = &streamer->held[stream];
    buffer_append(held, data, size);
    size_t whole = held->size - utf8_incomplete_tail(held->data, held->size);
    send_output(streamer, run, stream, held->data, whole);
    buffer_consume(held, whole);
}

static bool is_congested(void *context)
{
    return connection_is_congested(((struct streamer *)context)->request->connection);
}

static void await_reply(const struct run_request *asked, struct run *run)
{
    while (run->state == RUN_STARTING && !task_is_interrupted())
        condition_wait(&run->changed, NEVER);
    int64_t patience = asked->yield_ms >= 0 ? asked->yield_ms : asked->detach ? 0 : -1;
    /* A client that is told the id early must find the run again even if the server dies. */
    if (!run_await_end(run, patience < 0 ? NEVER : monotonic_ms() + patience))
        db_commit();
}

int run_request_serve(struct request *request, const struct run_request *asked, struct run *run, struct error *err)
{
    struct streamer streamer = {.request = request, .raw = asked->raw_output};
    run->observer = (struct run_observer){.caller = &request->caller};
    if (asked->stream)
        run->observer =
            (struct run_observer){on_started, on_output, is_congested, &request->caller, &streamer, on_suspended};
    if (!asked->detach && request->connection->fd < 0)
        run_stop(run, STATUS_CANCELLED);
    else if (!asked->detach)
        run->client = request->connection;

    await_reply(asked, run);
    run->observer = (struct run_observer){0};
    run_resume_output(run);
    for (int i = 0; i < 2; i++) {
        if (run->state == RUN_ENDED)
            send_output(&streamer, run, i, streamer.held[i].data, streamer.held[i].size);
        buffer_free(&streamer.held[i]);
    }

    if (run->state == RUN_STARTING)
        return error_raise(err, ERROR_IO, "the client went away before its run had started");
    if (run->failure.code != 0) {
        json_merge(request->caller.details, run->failure_details);
        *err = run->failure;
        return error_negative(err->code);
    }
    run_describe(run, &(struct run_cursor){0}, request->result);
    return 0;
}
