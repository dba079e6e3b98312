#include "daemon/server/methods/connection.h"

#include <inttypes.h>
#include <sys/socket.h>

#include "daemon/server/loop/watch.h"
#include "daemon/server/methods/dispatch.h"
#include "daemon/server/methods/peer.h"
#include "daemon/server/methods/request.h"
#include "daemon/server/run/run.h"
#include "protocol/base/alloc.h"
#include "protocol/limits.h"

#define READ_BYTES (64 * KIB_BYTES)
#define SEND_BUFFER_BYTES MIB_BYTES
/* With this much unsent, streams pause. */
#define CONGESTED_BYTES (64 * KIB_BYTES)
/* With this much unsent or this many requests open, no more are read. Streams alone never get here, so a client that
 * is behind on output can still cancel. */
#define STALLED_BYTES (8 * MIB_BYTES)
#define STALLED_REQUESTS 2048
/* What a connection may hold even when its user is over the quota on memory. */
#define GUARANTEED_BYTES (256 * KIB_BYTES)
#define CONCURRENT_FILE_CALLS 4

struct connection *connection_ref(struct connection *connection)
{
    connection->references++;
    return connection;
}

void connection_release(struct connection **pointer)
{
    struct connection *connection = TAKE_PTR(*pointer);
    if (!connection || --connection->references > 0)
        return;
    user_charge(&connection->charged_bytes, 0);
    frame_reader_free(&connection->reader);
    credentials_free(&connection->credentials);
    free(connection);
}

static size_t unsent_bytes(const struct connection *connection)
{
    return connection->output.size - connection->output_sent;
}

static void close_connection(struct connection *connection)
{
    if (connection->fd < 0)
        return;
    watch_free(&connection->watch);
    fd_close(&connection->fd);
    buffer_free(&connection->output);
    connection->output_sent = 0;

    runs_cancel_of_client(connection);
    LIST_EACH (struct request, request, &connection->requests, link)
        if (!request->outlives_client)
            task_interrupt(request->task);

    list_remove(&user.connections, &connection->link);
    condition_broadcast(&service.activity);
    connection_release(&connection);
}

bool connection_is_over_memory(const struct connection *connection, size_t own_bytes)
{
    bool holds_much = unsent_bytes(connection) + connection->exchange_bytes > own_bytes + GUARANTEED_BYTES;
    return user_is_over_memory() && (holds_much || user.buffered_bytes / 2 > service.config.quota.buffered_bytes);
}

static bool has_room_for_file_call(const struct connection *connection)
{
    bool is_memory_tight = user.buffered_bytes > service.config.quota.buffered_bytes / 4;
    return unsent_bytes(connection) < GUARANTEED_BYTES &&
           connection->file_calls < (is_memory_tight ? 1 : CONCURRENT_FILE_CALLS);
}

bool connection_begin_file_call(struct connection *connection)
{
    lock_acquire(&connection->file_turn);
    while (!task_is_interrupted() && !has_room_for_file_call(connection))
        condition_wait(&connection->reviewed, NEVER);
    lock_release(&connection->file_turn);
    if (task_is_interrupted())
        return false;
    connection->file_calls++;
    return true;
}

void connection_end_file_call(struct connection *connection)
{
    connection->file_calls--;
}

void connection_review(struct connection *connection)
{
    condition_broadcast(&connection->reviewed);
    if (connection->fd < 0)
        return;
    size_t unsent = unsent_bytes(connection);
    if (service.stopping)
        condition_broadcast(&service.activity);
    if (connection->input_ended && connection->requests.count == 0 && unsent == 0) {
        close_connection(connection);
        return;
    }

    user_charge(&connection->charged_bytes, connection->reader.pending.size + connection->output.size);
    size_t stalled = user_is_over_memory() ? GUARANTEED_BYTES : STALLED_BYTES;
    bool reads = !connection->input_ended && unsent < stalled && connection->requests.count < STALLED_REQUESTS;
    watch_set(connection->watch, (reads ? WATCH_READ : WATCH_HANG_UP) | (unsent > 0 ? WATCH_WRITE : 0));
}

/* Returns how much the socket took, or a negative errno when the client has gone. */
static ssize_t write_now(const struct connection *connection, struct iovec *parts, size_t count)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    ssize_t written = TEMP_FAILURE_RETRY(sendmsg(connection->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT));
    return written >= 0 ? written : errno == EAGAIN ? 0 : -errno;
}

static void flush(struct connection *connection)
{
    struct iovec rest = {connection->output.data + connection->output_sent, unsent_bytes(connection)};
    ssize_t written = write_now(connection, &rest, 1);
    if (written < 0) {
        close_connection(connection);
        return;
    }

    connection->output_sent += (size_t)written;
    if (connection->output_sent >= unsent_bytes(connection)) {
        buffer_consume(&connection->output, connection->output_sent);
        connection->output_sent = 0;
    }
    if (connection->output.size == 0)
        buffer_free(&connection->output);

    if (connection->was_congested && unsent_bytes(connection) < CONGESTED_BYTES) {
        connection->was_congested = false;
        LIST_EACH (struct run, run, &user.runs, link)
            run_resume_output(run);
    }
}

/* A failed write is left for the loop to find, so that sending never ends a connection under its caller. */
void connection_send(struct connection *connection, const struct buffer *head, const char *body, size_t body_size)
{
    if (connection->fd < 0)
        return;
    struct iovec parts[2] = {{head->data, head->size}, {(char *)body, body_size}};
    ssize_t written = unsent_bytes(connection) > 0 ? 0 : write_now(connection, parts, 2);
    size_t skip = (size_t)MAX(written, 0);
    for (size_t i = 0; i < 2; i++) {
        if (skip < parts[i].iov_len)
            buffer_append(&connection->output, (char *)parts[i].iov_base + skip, parts[i].iov_len - skip);
        skip -= MIN(skip, parts[i].iov_len);
    }
    if (unsent_bytes(connection) > 0)
        connection_review(connection);
}

void connection_send_line(struct connection *connection, struct buffer *line)
{
    if (connection->fd >= 0 && line->size > SEND_BUFFER_BYTES && connection->output.size == 0) {
        connection->output = *line;
        *line = (struct buffer){0};
        connection_review(connection);
        return;
    }
    connection_send(connection, line, NULL, 0);
    buffer_free(line);
}

bool connection_is_congested(struct connection *connection)
{
    bool congested = unsent_bytes(connection) >= CONGESTED_BYTES;
    connection->was_congested |= congested;
    return congested;
}

static void refuse_line(struct connection *connection, bool over_quota)
{
    struct error err;
    if (over_quota) {
        error_raise(&err, ERROR_BUSY, "a long request was dropped: the daemon holds %" PRId64 " bytes for you already",
                    service.config.quota.buffered_bytes);
        error_hint(&err, "read the replies that are waiting, then send it again");
    } else {
        error_raise(&err, ERROR_LIMIT_EXCEEDED, "a request line is over the limit of %ld bytes (16 MiB)",
                    LIMIT_REQUEST_BYTES);
        error_hint(&err, "send large data in chunks, with run.input or with file.write and offset");
    }
    dispatch_error(connection, &err);
}

static void take_lines(struct connection *connection)
{
    bool over_quota = connection_is_over_memory(connection, 0);
    connection->reader.limit = over_quota ? GUARANTEED_BYTES : LIMIT_REQUEST_BYTES;
    const char *line = NULL;
    size_t size = 0;
    for (enum frame_status status; (status = frame_next(&connection->reader, &line, &size)) != FRAME_NEED_MORE;) {
        if (status == FRAME_LINE)
            dispatch_line(connection, line, size);
        else
            refuse_line(connection, over_quota);
    }
}

static void receive(struct connection *connection)
{
    char *space = frame_reserve(&connection->reader, READ_BYTES);
    ssize_t size = TEMP_FAILURE_RETRY(read(connection->fd, space, READ_BYTES));
    if (size < 0 && errno != EAGAIN) {
        close_connection(connection);
        return;
    }
    /* The last line needs no newline of its own. */
    if (size == 0)
        space[0] = '\n';
    frame_commit(&connection->reader, size < 0 ? 0 : (size_t)MAX(size, 1));
    take_lines(connection);
    connection->input_ended = size == 0;
}

static void on_socket(void *context, unsigned events)
{
    CLEANUP(connection_release) struct connection *connection = connection_ref(context);
    if (events & WATCH_HANG_UP)
        close_connection(connection);
    if (connection->fd >= 0 && events & WATCH_WRITE)
        flush(connection);
    if (connection->fd >= 0 && events & WATCH_READ)
        receive(connection);
    connection_review(connection);
}

void connection_accept(int fd, enum admittance admittance)
{
    struct connection *connection = xmalloc(sizeof(*connection));
    *connection = (struct connection){.references = 1, .fd = fd};
    struct error err;
    int r = peer_admit(fd, admittance, &connection->credentials, &err);
    if (r == 0 && !(connection->watch = watch_new(fd, on_socket, connection)))
        r = error_raise(&err, ERROR_BUSY, "the daemon cannot watch one more connection");
    if (r < 0) {
        peer_turn_away(fd, &err);
        credentials_free(&connection->credentials);
        free(connection);
        return;
    }

    (void)setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    user_set_credentials(&connection->credentials);
    list_append(&user.connections, &connection->link);
    /* Most clients have written their request by now. */
    on_socket(connection, WATCH_READ);
}

bool connections_are_busy(void)
{
    LIST_EACH (struct connection, connection, &user.connections, link)
        if (connection->requests.count > 0 || unsent_bytes(connection) > 0)
            return true;
    return false;
}

void connections_close_all(void)
{
    LIST_EACH (struct connection, connection, &user.connections, link)
        close_connection(connection);
}
