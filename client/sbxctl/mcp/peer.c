#include "client/sbxctl/mcp/peer.h"

#include <limits.h>
#include <signal.h>

#include "client/sbxctl/signals.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

#define READ_BYTES (64 * KIB_BYTES)
#define QUEUE_BYTES MIB_BYTES /* with more than this behind the running call, stdin is left unread */
#define EXACT_INTEGERS 0x1p53 /* in a double */
#define TICK_MS 1000
#define PROGRESS_INTERVAL_MS 5000
/* A host ends its server by closing stdin. A script that pipes requests in does the same, and still wants answers. */
#define LEAVING_GRACE_MS 5000

void peer_open(struct mcp_peer *peer, struct cli *cli)
{
    static const int stopping[] = {SIGHUP, SIGINT, SIGTERM};
    signal(SIGPIPE, SIG_IGN);

    peer->reader.limit = LIMIT_REQUEST_BYTES;
    signals_catch(cli, stopping, ARRAY_SIZE(stopping));
}

void peer_close(struct mcp_peer *peer)
{
    while (peer->calls)
        peer_end_call(peer);
    frame_reader_free(&peer->reader);
}

/* Not write_all(): stdout may be non-blocking, and a signal must end the wait for a host that does not read. */
static void send_line(struct mcp_peer *peer, const struct buffer *line)
{
    for (size_t sent = 0; sent < line->size && !peer->stopped;) {
        struct pollfd fds[] = {{.fd = STDOUT_FILENO, .events = POLLOUT}, {.fd = signals_fd(), .events = POLLIN}};
        if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
            continue;
        ssize_t count = fds[0].revents ? write(STDOUT_FILENO, line->data + sent, MIN(line->size - sent, PIPE_BUF)) : 0;
        if (count > 0)
            sent += (size_t)count;
        else if (count == 0 || (errno != EAGAIN && errno != EINTR))
            peer->stopped = true;
    }
}

void peer_reply(struct mcp_peer *peer, struct json_object *id, const char *member, struct json_object *value)
{
    cleanup_json struct json_object *reply = json_new_object_with("jsonrpc", "2.0");
    if (id || peer->unknown_id_is_null)
        json_set(reply, "id", json_object_get(id));
    json_set(reply, member, value);
    if (peer->batch) {
        buffer_append_byte(&peer->batch->replies, peer->batch->replies.size > 0 ? ',' : '[');
        json_write(&peer->batch->replies, reply);
        return;
    }
    cleanup_buffer struct buffer line = {0};
    json_write(&line, reply);
    buffer_append_byte(&line, '\n');
    send_line(peer, &line);
}

static void batch_release(struct mcp_peer *peer, struct batch *batch)
{
    if (!batch || --batch->holders > 0)
        return;
    if (batch->replies.size > 0) {
        buffer_append_string(&batch->replies, "]\n");
        send_line(peer, &batch->replies);
    }
    buffer_free(&batch->replies);
    free(batch);
}

void peer_reply_error(struct mcp_peer *peer, struct json_object *id, const struct error *err)
{
    peer_reply(peer, id, "error", rpc_error_new(err, NULL));
}

static void queue_call(struct mcp_peer *peer, struct json_object *message, const struct rpc_request *request,
                       size_t size)
{
    struct tool_call **last = &peer->calls;
    while (*last)
        last = &(*last)->next;
    *last = xmalloc(sizeof(**last));
    **last = (struct tool_call){
        .message = json_object_get(message), .request = *request, .batch = peer->batch, .size = size};
    if (peer->batch)
        peer->batch->holders++;
    peer->queued_bytes += size;
}

static void cancel_call(struct mcp_peer *peer, struct json_object *id)
{
    for (struct tool_call *call = peer->calls; call; call = call->next)
        if (json_object_equal(call->request.id, id))
            call->cancelled = true;
}

static bool is_string_or_integer(struct json_object *value)
{
    /* 1.0 is an integer to JSON Schema. */
    double number = json_object_is_type(value, json_type_double) ? json_object_get_double(value) : 0.5;
    return json_object_is_type(value, json_type_string) || json_object_is_type(value, json_type_int) ||
           (number > -EXACT_INTEGERS && number < EXACT_INTEGERS && number == (double)(int64_t)number);
}

static bool has_member(struct json_object *message, const char *key)
{
    return json_object_is_type(message, json_type_object) && json_object_object_get_ex(message, key, NULL);
}

/* MCP allows fewer ids than JSON-RPC does. */
static int decode_request(struct json_object *message, struct rpc_request *ret, struct error *err)
{
    int r = rpc_request_decode(message, ret, err);
    if (!ret->has_id || is_string_or_integer(json_get(message, "id")))
        return r;
    ret->id = NULL;
    error_raise(err, ERROR_INVALID_REQUEST, "id must be a string or an integer");
    return error_hint(err, "a notification has no id at all");
}

static void take_message(struct mcp_peer *peer, struct json_object *message, size_t size)
{
    /* This server asks nothing. To answer a response, as if it were a bad request, could go on for ever. */
    if (!has_member(message, "method") && (has_member(message, "result") || has_member(message, "error")))
        return;
    struct rpc_request request = {0};
    struct error err;
    if (decode_request(message, &request, &err) < 0) {
        if (request.has_id || err.kind != ERROR_INVALID_PARAMS)
            peer_reply_error(peer, request.id, &err);
    } else if (!request.has_id) {
        if (string_equal(request.method, "notifications/cancelled"))
            cancel_call(peer, json_get(request.params, "requestId"));
    } else if (string_equal(request.method, "tools/call")) {
        queue_call(peer, message, &request, size);
    } else {
        peer->answer(peer, &request);
    }
}

static void take_batch(struct mcp_peer *peer, struct json_object *messages, size_t size)
{
    size_t count = json_length(messages);
    if (count == 0 || count > LIMIT_BATCH_REQUESTS) {
        struct error err;
        error_format_kind(&err, ERROR_INVALID_REQUEST, "a batch must hold from 1 to %d messages", LIMIT_BATCH_REQUESTS);
        peer_reply_error(peer, NULL, &err);
        return;
    }
    struct batch *batch = xmalloc(sizeof(*batch));
    *batch = (struct batch){.holders = 1};
    peer->batch = batch;
    JSON_EACH (message, messages)
        take_message(peer, message, size / count);
    peer->batch = NULL;
    batch_release(peer, batch);
}

static void take_line(struct mcp_peer *peer, const char *line, size_t size)
{
    cleanup_json struct json_object *message = NULL;
    struct error err;
    if (json_parse(line, size, &message, &err) < 0)
        peer_reply_error(peer, NULL, &err);
    else if (peer->takes_batches && json_object_is_type(message, json_type_array))
        take_batch(peer, message, size);
    else
        take_message(peer, message, size);
}

static void read_input(struct mcp_peer *peer)
{
    char *room = frame_reserve(&peer->reader, READ_BYTES);
    ssize_t count = read(STDIN_FILENO, room, READ_BYTES);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        peer->input_ended_ms = monotonic_ms();
        *room = '\n'; /* ends a last line that has none */
        count = 1;
    }
    frame_commit(&peer->reader, (size_t)count);

    struct batch *of_running_call = TAKE_PTR(peer->batch);
    const char *line;
    size_t size;
    for (enum frame_status status; (status = frame_next(&peer->reader, &line, &size)) != FRAME_NEED_MORE;) {
        if (status == FRAME_TOO_LONG) {
            struct error err;
            error_format_kind(&err, ERROR_INVALID_REQUEST, "a message may hold at most %ld bytes", LIMIT_REQUEST_BYTES);
            peer_reply_error(peer, NULL, &err);
        } else if (size > 1 || (size == 1 && line[0] != '\r')) {
            take_line(peer, line, size);
        }
    }
    peer->batch = of_running_call;
}

/* Hosts give up on a silent call, and many restart that clock at each progress notification. */
static void show_life(struct mcp_peer *peer)
{
    const struct tool_call *call = peer->calls;
    struct json_object *token = call ? json_get(json_get(call->request.params, "_meta"), "progressToken") : NULL;
    int64_t now = monotonic_ms();
    if (!call || !is_string_or_integer(token) || call->cancelled || peer->progress_ms == 0 ||
        now < peer->progress_ms + PROGRESS_INTERVAL_MS)
        return;
    peer->progress_ms = now;

    cleanup_json struct json_object *params = json_new_object();
    json_set(params, "progressToken", json_object_get(token));
    json_set_int(params, "progress", now / PROGRESS_INTERVAL_MS);
    cleanup_buffer struct buffer line = {0};
    rpc_write_notification(&line, "notifications/progress", params);
    send_line(peer, &line);
}

void peer_wait(struct mcp_peer *peer, const struct pollfd *other)
{
    bool full = peer->calls && peer->queued_bytes - peer->calls->size > QUEUE_BYTES;
    struct pollfd fds[] = {
        {.fd = peer->input_ended_ms || full ? -1 : STDIN_FILENO, .events = POLLIN},
        {.fd = STDOUT_FILENO},
        {.fd = signals_fd(), .events = POLLIN},
        other ? *other : (struct pollfd){.fd = -1},
    };
    poll(fds, ARRAY_SIZE(fds), TICK_MS);
    if (fds[1].revents || fds[2].revents)
        peer->stopped = true;
    else if (fds[0].revents)
        read_input(peer);
    show_life(peer);
}

struct tool_call *peer_begin_call(struct mcp_peer *peer)
{
    while (!peer->stopped && (peer->calls || !peer->input_ended_ms)) {
        if (!peer->calls) {
            peer_wait(peer, NULL);
        } else if (peer->calls->cancelled) {
            peer_end_call(peer);
        } else {
            peer->progress_ms = monotonic_ms();
            if (peer->input_ended_ms)
                peer->input_ended_ms = peer->progress_ms; /* each call gets the whole grace */
            peer->batch = peer->calls->batch;
            return peer->calls;
        }
    }
    return NULL;
}

void peer_end_call(struct mcp_peer *peer)
{
    struct tool_call *call = peer->calls;
    peer->calls = call->next;
    peer->queued_bytes -= call->size;
    peer->progress_ms = 0;
    peer->batch = NULL;
    batch_release(peer, call->batch);
    json_object_put(call->message);
    free(call);
}

bool peer_call_is_unwanted(const struct mcp_peer *peer)
{
    return peer->stopped || peer->calls->cancelled ||
           (peer->input_ended_ms && monotonic_ms() > peer->input_ended_ms + LEAVING_GRACE_MS);
}
