#include "daemon/server/methods/peer.h"

#include <inttypes.h>

#include "daemon/server/loop/watch.h"
#include "daemon/server/service/user.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/rpc.h"

#define LINGER_MS 1000
#define MOST_LINGERING 64

/* A process that connected and exited has the benefit of the doubt only while no sandbox can see the socket. */
static bool may_be_confined(enum admittance admittance)
{
    return admittance == CLIENT_CONFINED ||
           (admittance == CLIENT_UNTRACED && (user.exposed_sandboxes > 0 || monotonic_ms() < user.exposed_until));
}

int peer_admit(int fd, enum admittance admittance, struct credentials *out, struct error *err)
{
    int r = credentials_of_peer(fd, out, &(pid_t){0}, err);
    if (r < 0)
        return r;
    if (admittance == CLIENT_FOREIGN) {
        r = error_raise(err, ERROR_PERMISSION_DENIED, "this daemon serves uid %u alone", geteuid());
        error_hint(err, "use the system service, or let sbxctl start a daemon of your own");
    } else if (may_be_confined(admittance)) {
        r = error_raise(err, ERROR_PERMISSION_DENIED,
                        "a process started by one of this daemon's runs cannot be its client");
        error_hint(err, "connect from outside the sandbox, with a process that stays alive");
    } else if (admittance == CLIENT_UNVOUCHED) {
        r = error_raise(err, ERROR_IO, "the daemon cannot record your groups in its state directory");
        error_hint(err, "its disk may be full; the daemon's log says why");
    } else if (service.failure) {
        *err = *service.failure;
        r = error_negative(err->code);
    } else if ((int64_t)user.connections.count >= service.config.quota.connections) {
        r = error_raise(err, ERROR_BUSY, "you have %" PRId64 " connections to the daemon, which is the quota",
                        service.config.quota.connections);
        error_hint(err, "close one, or share one: requests on a connection run concurrently");
    }
    return r;
}

static int64_t lingering;

/* Closing at once would fail the client's first write, and it would never read why. */
static void linger(void *argument)
{
    cleanup_free int *fd = argument;
    int64_t deadline = monotonic_ms() + LINGER_MS;
    char scratch[4096];
    while (task_wait_readable(*fd, deadline) && read(*fd, scratch, sizeof(scratch)) > 0) {
    }
    close(*fd);
    lingering--;
}

void peer_turn_away(int fd, const struct error *err)
{
    cleanup_json struct json_object *error = rpc_error_new(err, NULL);
    cleanup_buffer struct buffer line = {0};
    rpc_write_reply(&line, NULL, "error", error);
    buffer_append_byte(&line, '\n');
    (void)send(fd, line.data, line.size, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (lingering == MOST_LINGERING) {
        close(fd);
        return;
    }
    shutdown(fd, SHUT_WR);
    int *owned = xmalloc(sizeof(*owned));
    *owned = fd;
    lingering++;
    task_start(linger, owned);
}
