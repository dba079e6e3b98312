/* libsbx: a client for sandboxd. Build with `pkg-config --cflags --libs libsbx`.
 *
 * Params and results are json-c objects, shaped as the daemon's OpenRPC document says. A function that can fail
 * returns a negative errno and fills `error`, which may be NULL. A connection belongs to one thread at a time; the
 * library installs no signal handler, and aborts when memory runs out. */
#ifndef SBX_H
#define SBX_H

#include <json-c/json.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

struct sbx;

/* The texts may quote file names: escape control characters before a terminal sees them. */
struct sbx_error {
    char kind[32];      /* the protocol's data.kind, such as "conflict"; or "invalid_params" and the like */
    char message[1024]; /* what happened */
    char hint[512];     /* what to do next */
};

enum sbx_message_type {
    SBX_RESULT,
    SBX_ERROR,
    SBX_NOTIFICATION,
    SBX_OUTPUT, /* a run.output under `raw_output`: take its bytes with sbx_output_read() or sbx_output_write() */
};

/* Borrowed from the connection until its next sbx_receive() or sbx_call(). */
struct sbx_message {
    enum sbx_message_type type;
    int64_t id;                /* of the request that a result or an error answers; otherwise 0 */
    const char *method;        /* of a notification; otherwise "" */
    struct json_object *value; /* the result, the error object or the notification's params */
};

#define SBX_NO_START 1U /* never start a daemon */

const char *sbx_version(void);

/* Connects to `socket_path`; if that is NULL, to $SANDBOXD_SOCKET, else the system service, else the user's own
 * daemon, which is started when it is not running. A socket that was named is never started. */
int sbx_connect(const char *socket_path, unsigned flags, struct sbx **ret, struct sbx_error *error);
/* The daemon cancels the connection's runs, unless they were detached. NULL is fine. */
void sbx_close(struct sbx *sbx);
const char *sbx_socket_path(const struct sbx *sbx);

/* Sends a request and waits for its reply. `params`, which may be NULL, stays the caller's; release *ret with
 * json_object_put(). Whatever else arrives meanwhile goes to the handler, or is dropped if there is none. */
int sbx_call(struct sbx *sbx, const char *method, struct json_object *params, struct json_object **ret,
             struct sbx_error *error);
/* The handler may send requests and take output, but must not receive or call. */
void sbx_set_handler(struct sbx *sbx, void (*handler)(struct sbx *, const struct sbx_message *, void *context),
                     void *context);
/* The `data` of the last message if that was an error, with details such as `paths`; else NULL. Borrowed. */
struct json_object *sbx_error_data(const struct sbx *sbx);

/* For event loops. sbx_send() never waits for the daemon to read: what does not fit goes out during later receives.
 * Returns the request's id, which is positive. */
int64_t sbx_send(struct sbx *sbx, const char *method, struct json_object *params, struct sbx_error *error);
/* Returns 1 with a message, or 0 after `timeout_ms` (0: do not wait; negative: no limit). An error reply is a message
 * too, and also fills `error`. Receive until 0 before polling, as messages may be buffered. */
int sbx_receive(struct sbx *sbx, int timeout_ms, struct sbx_message *ret, struct sbx_error *error);
/* What to poll, and for which events. Ask before each poll: both can change. */
int sbx_fd(const struct sbx *sbx);
short sbx_events(const struct sbx *sbx);

/* Both move some of the bytes of the last SBX_OUTPUT message, and return how many: 0 once all are taken, -EINTR after
 * a signal, -ECONNRESET if the daemon went away. The next receive drops what was not taken. */
ssize_t sbx_output_read(struct sbx *sbx, void *data, size_t size);
/* Into a pipe, this copies nothing. It raises SIGPIPE and gives the errors that write(2) would. */
ssize_t sbx_output_write(struct sbx *sbx, int fd);

/* The protocol's rule for bytes: sets `key`, or `key`_base64 if the bytes are not UTF-8. */
void sbx_set_bytes(struct json_object *params, const char *key, const void *data, size_t size);
/* The exact bytes of a text field followed by a NUL, to be freed; NULL if it is absent. `ret_size` may be NULL. */
char *sbx_get_bytes(struct json_object *object, const char *key, size_t *ret_size);

#ifdef __cplusplus
}
#endif

#endif
