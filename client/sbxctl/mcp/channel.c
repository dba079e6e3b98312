#include "client/sbxctl/mcp/channel.h"

#include <limits.h>
#include <signal.h>

#include "client/sbxctl/relay/signals.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"

#define READ_BYTES (64 * KIB_BYTES)
#define QUEUE_BYTES MIB_BYTES /* with more than this behind the running call, stdin is left unread */
#define TICK_MS 1000
#define PROGRESS_INTERVAL_MS 5000
/* A host ends its server by closing stdin. A script that pipes requests in does the same, and still wants answers. */
#define LEAVING_GRACE_MS 5000

int channel_open(struct channel *channel, struct error *err)
{
    static const int stopping[] = {SIGHUP, SIGINT, SIGTERM};
    signal(SIGPIPE, SIG_IGN);

    channel->reader.limit = LIMIT_REQUEST_BYTES;
    int r = signals_catch(stopping, ARRAY_SIZE(stopping));
    return r < 0 ? error_set(err, r, "cannot watch for signals") : 0;
}

void channel_close(struct channel *channel)
{
    while (channel->calls)
        channel_end_call(channel);
    frame_reader_free(&channel->reader);
}

/* Not write_all(): stdout may be non-blocking, and a signal must end the wait for a host that does not read. */
static void send_line(struct channel *channel, const struct buffer *line)
{
    for (size_t sent = 0; sent < line->size && !channel->stopped;) {
        struct pollfd fds[] = {{.fd = STDOUT_FILENO, .events = POLLOUT}, {.fd = signals_fd(), .events = POLLIN}};
        if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
            continue;
        ssize_t count = fds[0].revents ? write(STDOUT_FILENO, line->data + sent, MIN(line->size - sent, PIPE_BUF)) : 0;
        if (count > 0)
            sent += (size_t)count;
        else if (count == 0 || (errno != EAGAIN && errno != EINTR))
            channel->stopped = true;
    }
}

void channel_reply(struct channel *channel, struct json_object *id, const char *member, struct json_object *value)
{
    cleanup_buffer struct buffer line = {0};
    rpc_write_reply(&line, id, member, value);
    json_object_put(value);
    buffer_append_byte(&line, '\n');
    send_line(channel, &line);
}

void channel_reply_error(struct channel *channel, struct json_object *id, const struct error *err)
{
    channel_reply(channel, id, "error", rpc_error_new(err, NULL));
}

static void queue_call(struct channel *channel, struct json_object *message, const struct rpc_request *request,
                       size_t size)
{
    struct call **last = &channel->calls;
    while (*last)
        last = &(*last)->next;
    *last = xmalloc(sizeof(**last));
    **last = (struct call){.message = json_object_get(message), .request = *request, .size = size};
    channel->queued_bytes += size;
}

static void cancel_call(struct channel *channel, struct json_object *id)
{
    for (struct call *call = channel->calls; call; call = call->next)
        if (json_object_equal(call->request.id, id))
            call->cancelled = true;
}

static void take_line(struct channel *channel, const char *line, size_t size)
{
    cleanup_json struct json_object *message = NULL;
    struct rpc_request request = {0};
    struct error err;
    if (json_parse(line, size, &message, &err) < 0 || rpc_request_decode(message, &request, &err) < 0) {
        channel_reply_error(channel, request.id, &err);
    } else if (!request.has_id) {
        if (string_equal(request.method, "notifications/cancelled"))
            cancel_call(channel, json_get(request.params, "requestId"));
    } else if (string_equal(request.method, "tools/call")) {
        queue_call(channel, message, &request, size);
    } else {
        channel->answer(channel, &request);
    }
}

static void read_input(struct channel *channel)
{
    char *room = frame_reserve(&channel->reader, READ_BYTES);
    ssize_t count = read(STDIN_FILENO, room, READ_BYTES);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        channel->input_ended_ms = monotonic_ms();
        *room = '\n'; /* ends a last line that has none */
        count = 1;
    }
    frame_commit(&channel->reader, (size_t)count);

    const char *line;
    size_t size;
    for (enum frame_status status; (status = frame_next(&channel->reader, &line, &size)) != FRAME_NEED_MORE;) {
        if (status == FRAME_TOO_LONG) {
            struct error err;
            error_format_kind(&err, ERROR_INVALID_REQUEST, "a message may hold at most %ld bytes", LIMIT_REQUEST_BYTES);
            channel_reply_error(channel, NULL, &err);
        } else if (size > 1 || (size == 1 && line[0] != '\r')) {
            take_line(channel, line, size);
        }
    }
}

/* Hosts give up on a silent call, and many restart that clock at each progress notification. */
static void show_life(struct channel *channel)
{
    const struct call *call = channel->calls;
    struct json_object *token = call ? json_get(json_get(call->request.params, "_meta"), "progressToken") : NULL;
    int64_t now = monotonic_ms();
    if (!token || call->cancelled || channel->progress_ms == 0 || now < channel->progress_ms + PROGRESS_INTERVAL_MS)
        return;
    channel->progress_ms = now;

    cleanup_json struct json_object *params = json_new_object();
    json_set(params, "progressToken", json_object_get(token));
    json_set_int(params, "progress", now / PROGRESS_INTERVAL_MS);
    cleanup_buffer struct buffer line = {0};
    rpc_write_notification(&line, "notifications/progress", params);
    send_line(channel, &line);
}

void channel_wait(struct channel *channel, const struct pollfd *other)
{
    bool full = channel->calls && channel->queued_bytes - channel->calls->size > QUEUE_BYTES;
    struct pollfd fds[] = {
        {.fd = channel->input_ended_ms || full ? -1 : STDIN_FILENO, .events = POLLIN},
        {.fd = STDOUT_FILENO},
        {.fd = signals_fd(), .events = POLLIN},
        other ? *other : (struct pollfd){.fd = -1},
    };
    poll(fds, ARRAY_SIZE(fds), TICK_MS);
    if (fds[1].revents || fds[2].revents)
        channel->stopped = true;
    else if (fds[0].revents)
        read_input(channel);
    show_life(channel);
}

struct call *channel_begin_call(struct channel *channel)
{
    while (!channel->stopped && (channel->calls || !channel->input_ended_ms)) {
        if (!channel->calls) {
            channel_wait(channel, NULL);
        } else if (channel->calls->cancelled) {
            channel_end_call(channel);
        } else {
            channel->progress_ms = monotonic_ms();
            if (channel->input_ended_ms)
                channel->input_ended_ms = channel->progress_ms; /* each call gets the whole grace */
            return channel->calls;
        }
    }
    return NULL;
}

void channel_end_call(struct channel *channel)
{
    struct call *call = channel->calls;
    channel->calls = call->next;
    channel->queued_bytes -= call->size;
    channel->progress_ms = 0;
    json_object_put(call->message);
    free(call);
}

bool channel_call_is_unwanted(const struct channel *channel)
{
    return channel->stopped || channel->calls->cancelled ||
           (channel->input_ended_ms && monotonic_ms() > channel->input_ended_ms + LEAVING_GRACE_MS);
}
