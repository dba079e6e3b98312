/* One client's socket: lines in, replies and notifications out. It lives while the client can still be answered, and
 * its memory counts against its user. */
#pragma once

#include "daemon/server/service/user.h"
#include "protocol/frame.h"
#include "protocol/wire/gate_messages.h"

struct connection {
    struct link link;
    int64_t references;
    int fd; /* -1 once the client has gone */
    struct watch *watch;
    struct credentials credentials;

    struct frame_reader reader;
    bool input_ended;
    struct buffer output;
    size_t output_sent;
    bool was_congested;
    size_t charged_bytes;
    struct list requests;
    size_t exchange_bytes; /* what its open requests and the replies of its unfinished batches hold */

    /* See connection_begin_file_call(). */
    struct lock file_turn;
    int file_calls;
    struct condition reviewed;
};

/* Takes `fd`. A peer that may not be served gets one error and is closed. */
void connection_accept(int fd, enum admittance admittance);
struct connection *connection_ref(struct connection *connection);
void connection_release(struct connection **pointer);

/* Queues `head` and then `body` as one unit; nothing happens when the client has gone. Never waits. */
void connection_send(struct connection *connection, const struct buffer *head, const char *body, size_t body_size);
/* The same for a whole line, which it empties. */
void connection_send_line(struct connection *connection, struct buffer *line);
/* Whether streams should pause until the client has read more. */
bool connection_is_congested(struct connection *connection);
/* Whether it is denied a long request or reply. While a user is over the quota on memory, that falls on the connections
 * that hold much already, and on the others only at twice the quota. `own_bytes` are those of the one in question. */
bool connection_is_over_memory(const struct connection *connection, size_t own_bytes);

/* A file call is cheap to ask for and costly to answer. So a connection's calls wait in a line of their own, ahead of
 * every lock that others share, and go on only as fast as the client takes the replies. Waits; false if interrupted. */
bool connection_begin_file_call(struct connection *connection);
void connection_end_file_call(struct connection *connection);

/* After one of its requests has ended. */
void connection_review(struct connection *connection);

/* Whether any client still waits for an answer that has not been written. */
bool connections_are_busy(void);
void connections_close_all(void);
