/* Requests and replies on one socket, and the raw bytes that follow a run.output notification. */
#include "client/lib/sbx.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "backends/sys/fd.h"
#include "backends/sys/socket.h"
#include "client/lib/start.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/test_hook.h"
#include "protocol/base/text.h"
#include "protocol/frame.h"
#include "protocol/limits.h"
#include "protocol/rpc.h"

#define SYSTEM_SOCKET "/run/sandboxd/sandboxd.sock"
#define LIMIT_REPLY_BYTES (512 * MIB_BYTES)
#define LIMIT_REPLAYS 8
#define READ_BYTES (120 * KIB_BYTES) /* below the size at which malloc turns to mmap */
#define READ_HEADER_BYTES 256
#define SPLICE_MIN_BYTES 8192 /* below this, one read takes several messages and is cheaper */

struct sbx {
    int fd;
    char *path;
    int64_t last_id;

    struct buffer outgoing;
    size_t sent;
    /* How often the first request may yet go to a new daemon; while it may, it stays in `outgoing`. */
    int replays_left;

    struct frame_reader reader;
    struct json_object *message; /* the last one */

    size_t output_left; /* raw bytes that the caller has not taken, in the reader or still to come */
    bool splicing;      /* the last large output was spliced, so reading far ahead would only cost copies */

    void (*handler)(struct sbx *, const struct sbx_message *, void *);
    void *handler_context;
};

/* The public error's layout is fixed. Returns the error's code. */
static int error_export(const struct error *err, struct sbx_error *ret)
{
    if (ret) {
        snprintf(ret->kind, sizeof(ret->kind), "%s", error_kind_name(err->kind));
        snprintf(ret->message, sizeof(ret->message), "%s", err->message);
        snprintf(ret->hint, sizeof(ret->hint), "%s", error_advice(err));
    }
    return error_negative(err->code);
}

const char *sbx_version(void)
{
    return SANDBOXD_VERSION;
}

static int connect_named(struct sbx *sbx, const char *path, struct error *err)
{
    sbx->fd = socket_connect(path);
    if (sbx->fd >= 0) {
        sbx->path = xstrdup(path);
        return 0;
    }
    int r = error_set(err, sbx->fd, "cannot connect to the daemon at %s", path);
    if (r == -EACCES) {
        error_hint(err, "the socket's mode and group decide who may connect; the system service's group is sandboxd");
    } else {
        err->kind = ERROR_UNAVAILABLE;
        error_hint(err, "a named socket is never started on demand: start 'sandboxd --socket %s', or name none", path);
    }
    return r;
}

static int connect_anywhere(struct sbx *sbx, const char *path, unsigned flags, struct error *err)
{
    if (flags & ~SBX_NO_START)
        return error_raise(err, ERROR_INVALID_PARAMS, "unknown flags %#x", flags);
    if (path && !*path)
        return error_raise(err, ERROR_INVALID_PATH, "the socket's path is empty");
    if (!path)
        path = secure_getenv("SANDBOXD_SOCKET");
    if (path && *path)
        return connect_named(sbx, path, err);

    const char *system_socket = test_hook("SYSTEM_SOCKET");
    if (connect_named(sbx, system_socket ? system_socket : SYSTEM_SOCKET, err) == 0)
        return 0;
    bool may_start = !(flags & SBX_NO_START);
    sbx->replays_left = may_start ? LIMIT_REPLAYS : 0;
    sbx->fd = user_daemon_connect(may_start, &sbx->path, err);
    return MIN(sbx->fd, 0);
}

int sbx_connect(const char *socket_path, unsigned flags, struct sbx **ret, struct sbx_error *error)
{
    struct sbx *sbx = xmalloc(sizeof(*sbx));
    *sbx = (struct sbx){.fd = -1, .reader.limit = LIMIT_REPLY_BYTES};
    struct error err;
    if (connect_anywhere(sbx, socket_path, flags, &err) < 0) {
        sbx_close(sbx);
        return error_export(&err, error);
    }
    *ret = sbx;
    return 0;
}

void sbx_close(struct sbx *sbx)
{
    if (!sbx)
        return;
    fd_close(&sbx->fd);
    free(sbx->path);
    buffer_free(&sbx->outgoing);
    frame_reader_free(&sbx->reader);
    json_object_put(sbx->message);
    free(sbx);
}

const char *sbx_socket_path(const struct sbx *sbx)
{
    return sbx->path;
}

int sbx_fd(const struct sbx *sbx)
{
    return sbx->fd;
}

short sbx_events(const struct sbx *sbx)
{
    return sbx->sent < sbx->outgoing.size ? POLLIN | POLLOUT : POLLIN;
}

/* A daemon that exits from idleness drops the clients that connected in its last moment. The kernel reports EPIPE or
 * ECONNRESET, not a plain end, only when the request was not read whole, so sending it again cannot run it twice. */
static int replay_or_fail(struct sbx *sbx, int code, struct error *err)
{
    if (sbx->replays_left == 0 || (code != -EPIPE && code != -ECONNRESET)) {
        error_format_kind(err, ERROR_UNAVAILABLE, "the daemon at %s closed the connection", sbx->path);
        error_hint(err, "pending changes are kept; the daemon's log says why it stopped");
        return err->code = -ECONNRESET;
    }
    char *path = NULL;
    int fd = user_daemon_connect(true, &path, err);
    if (fd < 0)
        return fd;
    fd_close(&sbx->fd);
    free(sbx->path);
    sbx->fd = fd;
    sbx->path = path;
    sbx->sent = 0;
    sbx->replays_left--;
    return 0;
}

static int flush(struct sbx *sbx, struct error *err)
{
    while (sbx->sent < sbx->outgoing.size) {
        ssize_t sent =
            send(sbx->fd, sbx->outgoing.data + sbx->sent, sbx->outgoing.size - sbx->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent >= 0) {
            sbx->sent += (size_t)sent;
        } else if (errno == EAGAIN || errno == EINTR) {
            return 0;
        } else if (errno != EPIPE && errno != ECONNRESET) {
            return error_set(err, -errno, "cannot write to the daemon at %s", sbx->path);
        } else if (sbx->replays_left == 0) {
            break; /* reading reports the end, after any reason that the daemon gave */
        } else if (replay_or_fail(sbx, -errno, err) < 0) {
            return error_negative(err->code);
        }
    }
    if (sbx->replays_left == 0) {
        buffer_truncate(&sbx->outgoing, 0);
        sbx->sent = 0;
    }
    return 0;
}

int64_t sbx_send(struct sbx *sbx, const char *method, struct json_object *params, struct sbx_error *error)
{
    struct buffer *out = &sbx->outgoing;
    size_t start = out->size;
    buffer_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":%" PRId64 ",\"method\":", sbx->last_id + 1);
    json_write_string(out, method, strlen(method));
    if (params) {
        buffer_append_string(out, ",\"params\":");
        json_write(out, params);
    }
    buffer_append_string(out, "}\n");

    struct error err;
    if (out->size - start > LIMIT_REQUEST_BYTES) {
        buffer_truncate(out, start);
        error_format_kind(&err, ERROR_LIMIT_EXCEEDED, "the request is longer than the limit of %ld MiB",
                          LIMIT_REQUEST_BYTES / MIB_BYTES);
        return error_export(&err, error);
    }
    /* With two requests under way, a reset no longer proves that the first went unread. */
    if (++sbx->last_id > 1)
        sbx->replays_left = 0;
    return flush(sbx, &err) < 0 ? error_export(&err, error) : sbx->last_id;
}

/* One recv(2) into the reader. Returns the count, 0 at the end, or a negative errno. */
static ssize_t connection_fill(struct sbx *sbx, int flags)
{
    size_t size = sbx->splicing ? READ_HEADER_BYTES : READ_BYTES;
    sbx->splicing = false;
    ssize_t got = recv(sbx->fd, frame_reserve(&sbx->reader, size), size, flags);
    if (got <= 0)
        return got < 0 ? -errno : 0;
    frame_commit(&sbx->reader, (size_t)got);
    sbx->replays_left = 0;
    return got;
}

static int decode(struct sbx *sbx, const char *line, size_t size, struct sbx_message *ret, struct error *err)
{
    if (json_parse_reply(line, size, &sbx->message, err) < 0)
        return error_prefix(err, "%s does not speak sandboxd's protocol", sbx->path);

    const char *method = json_get_string(sbx->message, "method");
    *ret = (struct sbx_message){.id = json_get_int(sbx->message, "id", 0), .method = method ? method : ""};
    if (method) {
        ret->value = json_get(sbx->message, "params");
        int64_t bytes = string_equal(method, "run.output") ? json_get_int(ret->value, "bytes", -1) : -1;
        ret->type = bytes >= 0 ? SBX_OUTPUT : SBX_NOTIFICATION;
        sbx->output_left = (size_t)MAX(bytes, 0);
    } else if (json_object_object_get_ex(sbx->message, "result", &ret->value)) {
        ret->type = SBX_RESULT;
    } else {
        ret->type = SBX_ERROR;
        ret->value = json_get(sbx->message, "error");
        rpc_error_decode(ret->value, err);
    }
    return 1;
}

static int take_buffered(struct sbx *sbx, struct sbx_message *ret, struct error *err)
{
    sbx->output_left -= frame_skip_raw(&sbx->reader, sbx->output_left);
    const char *line = NULL;
    size_t size = 0;
    enum frame_status status = sbx->output_left > 0 ? FRAME_NEED_MORE : frame_next(&sbx->reader, &line, &size);
    if (status == FRAME_TOO_LONG)
        return error_raise(err, ERROR_LIMIT_EXCEEDED, "a reply is longer than %ld MiB", LIMIT_REPLY_BYTES / MIB_BYTES);
    return status == FRAME_LINE ? decode(sbx, line, size, ret, err) : 0;
}

static int receive(struct sbx *sbx, int timeout_ms, struct sbx_message *ret, struct error *err)
{
    int64_t deadline_ms = monotonic_ms() + timeout_ms;
    for (;;) {
        int r = flush(sbx, err);
        if (r == 0)
            r = take_buffered(sbx, ret, err);
        if (r != 0)
            return r;

        ssize_t got = connection_fill(sbx, MSG_DONTWAIT);
        if (got == -EAGAIN || got == -EINTR) {
            int64_t wait_ms = timeout_ms < 0 ? -1 : MAX(deadline_ms - monotonic_ms(), 0);
            if (wait_ms == 0)
                return 0;
            poll(&(struct pollfd){.fd = sbx->fd, .events = sbx_events(sbx)}, 1, (int)wait_ms);
        } else if (got <= 0 && replay_or_fail(sbx, (int)got, err) < 0) {
            return error_negative(err->code);
        }
    }
}

int sbx_receive(struct sbx *sbx, int timeout_ms, struct sbx_message *ret, struct sbx_error *error)
{
    json_release(&sbx->message);
    struct error err = {0};
    int r = receive(sbx, timeout_ms, ret, &err);
    if (r < 0 || (r > 0 && ret->type == SBX_ERROR))
        error_export(&err, error);
    return r;
}

void sbx_set_handler(struct sbx *sbx, void (*handler)(struct sbx *, const struct sbx_message *, void *), void *context)
{
    sbx->handler = handler;
    sbx->handler_context = context;
}

int sbx_call(struct sbx *sbx, const char *method, struct json_object *params, struct json_object **ret,
             struct sbx_error *error)
{
    int64_t id = sbx_send(sbx, method, params, error);
    if (id < 0)
        return (int)id;
    for (;;) {
        struct sbx_message message = {0};
        int r = sbx_receive(sbx, -1, &message, error);
        if (r < 0)
            return r;
        if (message.type == SBX_RESULT && message.id == id) {
            if (ret)
                *ret = json_object_get(message.value);
            return 0;
        }
        /* An error with no id refuses the connection, or a line that the daemon could not read. */
        if (message.type == SBX_ERROR && (message.id == id || message.id == 0))
            return rpc_error_decode(message.value, NULL);
        if (sbx->handler)
            sbx->handler(sbx, &message, sbx->handler_context);
    }
}

struct json_object *sbx_error_data(const struct sbx *sbx)
{
    return json_get(json_get(sbx->message, "error"), "data");
}

/* Points at the next bytes of output, waiting for them if need be, and returns how many there are. */
static ssize_t output_peek(struct sbx *sbx, const char **ret_data)
{
    if (sbx->output_left > 0 && frame_peek_raw(&sbx->reader, ret_data) == 0) {
        ssize_t got = connection_fill(sbx, 0);
        if (got <= 0)
            return got < 0 ? got : -ECONNRESET;
    }
    return (ssize_t)MIN(frame_peek_raw(&sbx->reader, ret_data), sbx->output_left);
}

static ssize_t output_skip(struct sbx *sbx, size_t size)
{
    sbx->output_left -= frame_skip_raw(&sbx->reader, size);
    return (ssize_t)size;
}

ssize_t sbx_output_read(struct sbx *sbx, void *data, size_t size)
{
    const char *next = NULL;
    ssize_t ready = output_peek(sbx, &next);
    if (ready <= 0)
        return ready;
    size = MIN(size, (size_t)ready);
    memcpy(data, next, size);
    return output_skip(sbx, size);
}

ssize_t sbx_output_write(struct sbx *sbx, int fd)
{
    const char *next = NULL;
    if (sbx->output_left >= SPLICE_MIN_BYTES && frame_peek_raw(&sbx->reader, &next) == 0) {
        ssize_t moved = pipe_move(fd, sbx->fd, sbx->output_left);
        if (moved > 0) {
            sbx->output_left -= (size_t)moved;
            sbx->splicing = true;
            return moved;
        }
        if (moved == -EINTR || moved == -EPIPE)
            return moved;
        /* Not a pipe, or either end may be at fault: plain calls tell which. */
    }

    ssize_t ready = output_peek(sbx, &next);
    if (ready <= 0)
        return ready;
    ssize_t written = write(fd, next, (size_t)ready);
    return written < 0 ? -errno : output_skip(sbx, (size_t)written);
}
