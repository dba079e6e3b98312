/* Readiness of descriptors. A descriptor has at most one watch at a time, and becomes non-blocking. */
#pragma once

#include "daemon/server/loop/task.h"
#include "protocol/wire/message.h"

enum watch_event {
    WATCH_READ = 1,
    WATCH_WRITE = 2,
    WATCH_HANG_UP = 4, /* a socket's peer has closed both directions */
};

struct watch;

/* The callback runs on the loop, outside any task. An error on the descriptor is reported as every wanted event.
 * Returns NULL when the kernel cannot watch one more descriptor. */
struct watch *watch_new(int fd, void (*callback)(void *context, unsigned events), void *context);
/* `watch` may be NULL. */
void watch_set(struct watch *watch, unsigned events);
/* Call it before closing the descriptor. Allowed inside the callback; sets *watch to NULL. */
void watch_free(struct watch **watch);

/* Waits until `fd` is readable (true), or for the deadline or any wake-up (false). */
bool task_wait_readable(int fd, int64_t deadline);
/* The same through any wake-up, for this long. False at once for a negative `fd`. */
bool task_await_readable(int fd, int64_t patience_ms);
/* message_receive() that waits for a message, up to the deadline (-ETIMEDOUT). */
int task_receive(int fd, int64_t deadline, struct message *ret);
/* message_send() that waits while the socket is full, up to the deadline (-ETIMEDOUT). *fd is read anew after each
 * wait, since another task may have closed it (-EPIPE). */
int task_send(const int *fd, int64_t deadline, uint32_t type, const struct buffer *payload, const struct fd_list *fds);

/* A pair of sockets for one request to a helper. */
struct socket_pair {
    int ours;              /* does not block */
    int theirs;            /* blocks */
    struct fd_list passed; /* `theirs`, and then the request's other descriptors; all borrowed */
};

#define SOCKET_PAIR_CLOSED \
    { \
        .ours = -1, .theirs = -1 \
    }

/* `others` may be NULL. */
int socket_pair_open(struct socket_pair *pair, const struct fd_list *others, struct error *err);
void socket_pair_close(struct socket_pair *pair);
