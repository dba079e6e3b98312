#include "daemon/server/peer.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "daemon/server/ipc/launcher.h"
#include "daemon/server/loop/watch.h"
#include "daemon/server/service/user.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/rpc.h"

#define LONGEST_ANCESTRY 1024
#define LINGER_MS 1000
#define MOST_LINGERING 64

enum ancestry {
    ANCESTRY_OUTSIDE,
    ANCESTRY_SANDBOX,
    ANCESTRY_UNKNOWN,
};

/* Unlike stat, status takes no lock that a process stuck in exec could hold. */
static pid_t parent_of(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/status", pid);
    cleanup_buffer struct buffer status = {0};
    (void)read_file_at(-1, path, 0, &status);
    const char *line = strstr(buffer_string(&status), "\nPPid:");
    return line ? (pid_t)strtol(line + strlen("\nPPid:"), NULL, 10) : -1;
}

/* The launcher is a subreaper, so nothing that a run starts can leave its line of descent. A peer whose pid is 0 is
 * outside our pid namespace, and so no descendant. */
static enum ancestry trace_ancestry(pid_t pid)
{
    for (int depth = 0; depth < LONGEST_ANCESTRY && pid >= 0; depth++) {
        if (pid <= 1)
            return ANCESTRY_OUTSIDE;
        if (pid == launcher_pid())
            return ANCESTRY_SANDBOX;
        /* A process that is reaped while its status is read shows no parent; a second look then finds it gone. */
        pid_t parent = parent_of(pid);
        pid = parent == 0 ? parent_of(pid) : parent;
    }
    return ANCESTRY_UNKNOWN;
}

static bool may_be_confined(const struct user *user, pid_t pid)
{
    bool exposed = user->exposed_sandboxes > 0 || monotonic_ms() < user->exposed_until;
    if (user->sandboxes == 0 && !exposed)
        return false;

    /* An ancestor may exit during the first walk. */
    enum ancestry ancestry = trace_ancestry(pid);
    if (ancestry == ANCESTRY_UNKNOWN)
        ancestry = trace_ancestry(pid);
    /* A process that connected and exited has the benefit of the doubt only while no sandbox can see the socket. */
    return ancestry == ANCESTRY_SANDBOX || (ancestry == ANCESTRY_UNKNOWN && exposed);
}

int peer_identify(int fd, struct credentials *out, struct error *err)
{
    pid_t pid = 0;
    int r = credentials_of_peer(fd, out, &pid, err);
    if (r < 0)
        return r;

    if (geteuid() != 0 && out->uid != geteuid()) {
        r = error_raise(err, ERROR_PERMISSION_DENIED, "this daemon serves uid %u alone", geteuid());
        error_hint(err, "use the system service, or let sbxctl start a daemon of your own");
    } else if (may_be_confined(user_get(out->uid), pid)) {
        r = error_raise(err, ERROR_PERMISSION_DENIED,
                        "a process started by one of this daemon's runs cannot be its client");
        error_hint(err, "connect from outside the sandbox, with a process that stays alive");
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
    service_start_task(linger, owned);
}
