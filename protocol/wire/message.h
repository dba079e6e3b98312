/* One message between sandboxd's own processes, on a stream socket of socket_pair_new(): a type, a record, and
 * descriptors.
 *
 * A message is a header with the payload's length, then the payload, and all of it goes in one atomic send with its
 * descriptors. A payload too big for that travels in a memory file instead. So any number of threads and processes may
 * send on one socket, a sender that is stopped or killed never leaves half a message, and a reader never waits for the
 * rest of one: what has not arrived whole is -EBADMSG.
 *
 * Receiving takes two reads. Several readers of one socket must take turns, unless no message on it has a payload. */
#pragma once

#include "backends/sys/socket.h"
#include "protocol/base/record.h"

#define MESSAGE_MAX_FDS 36
#define MESSAGE_MAX_BYTES (64L * 1024 * 1024)

struct fd_list {
    int fds[MESSAGE_MAX_FDS];
    size_t count;
};

/* Does not duplicate: whoever fills a list decides whether it owns the descriptors. Aborts when it is full. */
void fd_list_add(struct fd_list *list, int fd);
void fd_list_close(struct fd_list *list);

struct message {
    uint32_t type;
    struct buffer payload;
    struct fd_list fds; /* owned, close-on-exec; take one with TAKE_FD */
};

/* `payload` and `fds` may be NULL. Both calls give -EAGAIN on a non-blocking socket that is not ready. */
int message_send(int socket_fd, uint32_t type, const struct buffer *payload, const struct fd_list *fds);
/* Returns 1, or 0 when the peer is gone and everything that it sent has been read. */
int message_receive(int socket_fd, struct message *ret);
/* Frees `message`, and waits for the next. False once the socket has ended, or `lifeline_fd` is readable. */
bool message_await(int socket_fd, int lifeline_fd, struct message *message);
/* Whether a message of this type is the next to be received. Does not wait. */
bool message_is_next(int socket_fd, uint32_t type);
void message_free(struct message *message);

static inline struct record message_record(const struct message *message)
{
    return (struct record){.data = buffer_string(&message->payload), .size = message->payload.size};
}

#define cleanup_message CLEANUP(message_free)
