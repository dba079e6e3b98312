#include "backends/confine/inner/outer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#include "backends/confine/inner/inner.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

/* An inner init that is told to go ends its tree well within this; an engine then still has to clean up. */
#define TOOL_EXIT_MS 30000
#define LIMIT_SESSION_FDS 8

enum watched {
    WATCH_DAEMON,
    WATCH_LAUNCHER,
    WATCH_INNER,
    WATCH_TOOL,
    WATCH_OUTPUT,
    WATCH_TERMINAL,
    WATCH_COUNT = WATCH_TERMINAL + TERMINAL_RELAY_FDS,
};

static bool is_writable(enum mount_kind kind)
{
    return kind == MOUNT_WRITE || kind == MOUNT_PRIVATE || kind == MOUNT_DEVICE_NODE || kind == MOUNT_TMPFS ||
           kind == MOUNT_OVERLAY;
}

static void encode_context(const struct tool *tool, struct buffer *out)
{
    const struct mounts *mounts = &tool->mounts;
    struct strv *writable = &tool->sandbox->writable;
    for (size_t i = 0; i < mounts->count; i++)
        if (is_writable(mounts->items[i].kind))
            strv_add(writable, mounts->items[i].target);
    record_put_int(out, tool->sandbox->limiter.cgroup_fd >= 0);
    record_put_bytes(out, &tool->sandbox->host, sizeof(tool->sandbox->host));
    record_put_strv(out, &tool->sandbox->ready.warnings);
    record_put_strv(out, writable);

    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        if (mount->inode == 0 || mount->is_covered)
            continue;
        record_put_string(out, mount->target);
        record_put_int(out, (int64_t)mount->device);
        record_put_int(out, (int64_t)mount->inode);
    }
}

static int hand_over(const struct tool *tool)
{
    struct sandbox *sandbox = tool->sandbox;
    cleanup_buffer struct buffer context = {0};
    struct fd_list handles = {0};
    encode_context(tool, &context);
    if (sandbox->limiter.cgroup_fd >= 0)
        fd_list_add(&handles, sandbox->limiter.cgroup_fd);
    if (sandbox->dial_fd >= 0)
        fd_list_add(&handles, sandbox->dial_fd);

    cleanup_buffer struct buffer plan = {0};
    struct fd_list streams = {0};
    plan_encode(&sandbox->plan, &plan);
    for (size_t i = 0; i < SANDBOX_STREAMS; i++)
        fd_list_add(&streams, TAKE_FD(sandbox->streams[i]));

    int r = message_send(tool->channel_fd, INNER_CONTEXT, &context, &handles);
    if (r >= 0)
        r = message_send(tool->channel_fd, INNER_RUN, &plan, &streams);
    fd_list_close(&streams);
    return r;
}

/* The descriptor of cgroup.procs may be root's, so it moves one process only, and only one of the caller's. */
static void admit(struct sandbox *sandbox, const struct message *request)
{
    cleanup_fd int procs_fd = TAKE_FD(sandbox->limiter.procs_fd);
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (request->fds.count != 1 || getsockopt(request->fds.fds[0], SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
        peer.uid != getuid() || peer.pid <= 0)
        return;
    cleanup_free char *pid = xasprintf("%d", peer.pid);
    if (write_all(procs_fd, pid, strlen(pid)) >= 0)
        send(request->fds.fds[0], "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* The end of its socket makes the inner init end its tree and exit. */
static void dismiss(struct tool *tool)
{
    bool reached = tool->channel_fd >= 0;
    fd_close(&tool->channel_fd);
    fd_close(&tool->listener_fd);
    if (tool->pid > 0 && !tool_finish(tool, reached || !tool->remove ? TOOL_EXIT_MS : 1) && tool->remove)
        tool->remove(tool);
    tool->pid = 0;
}

static bool has_option(int fd, int option, int expected)
{
    int value = 0;
    return getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof(value)}) == 0 && value == expected;
}

/* The inner init's descriptors are whatever the caller's other processes made them. These kinds can be
 * closed without waiting for anybody. */
static bool descriptors_are_harmless(const struct ready *ready)
{
    for (size_t i = 0; i < ready->session.count; i++) {
        int fd = ready->session.fds[i];
        struct statfs system;
        bool is_namespace = fstatfs(fd, &system) == 0 && system.f_type == NSFS_MAGIC;
        if (!is_namespace && fcntl(fd, F_GET_SEALS) < 0 && !has_option(fd, SO_DOMAIN, AF_UNIX))
            return false;
    }
    return ready->session.count <= LIMIT_SESSION_FDS &&
           (ready->proxy_fd < 0 || has_option(ready->proxy_fd, SO_ACCEPTCONN, 1)) &&
           (ready->agent_fd < 0 || has_option(ready->agent_fd, SO_ACCEPTCONN, 1)) &&
           (ready->resolver_fd < 0 || has_option(ready->resolver_fd, SO_PROTOCOL, IPPROTO_UDP)) &&
           (ready->door_fd < 0 || has_option(ready->door_fd, SO_DOMAIN, AF_UNIX)) &&
           (ready->dial_fd < 0 || has_option(ready->dial_fd, SO_DOMAIN, AF_UNIX));
}

static bool pass_ready(struct tool *tool, struct message *message)
{
    CLEANUP(ready_free) struct ready ready;
    if (ready_decode(message, &ready, NULL) < 0 || !descriptors_are_harmless(&ready))
        return false;
    if (ready.terminal_fd >= 0 && (ready.terminal_fd = terminal_relay_open(&tool->terminal, ready.terminal_fd)) < 0)
        return false;
    for (size_t i = 0; i < ready.session.count && !tool->sandbox->plan.joins; i++)
        fd_list_add(&tool->session, fcntl(ready.session.fds[i], F_DUPFD_CLOEXEC, 0));
    if (tool->complete && !tool->sandbox->plan.joins)
        tool->complete(tool, &ready.warnings);
    /* This keeps the session from passing for a native one, which the launcher would act on. */
    if (ready.session.count > 0)
        fd_list_add(&ready.session, open("/dev/null", O_RDONLY | O_CLOEXEC));
    tool->answered = true;
    return ready_send(tool->sandbox->control_fd, &ready) >= 0;
}

/* Each returns false once there is nothing more to pass on. */
static bool pass_from_inner(struct tool *tool)
{
    if (tool->channel_fd < 0) {
        tool->channel_fd = accept4(tool->listener_fd, NULL, NULL, SOCK_CLOEXEC);
        fd_close(&tool->listener_fd);
        return tool->channel_fd >= 0 && hand_over(tool) >= 0;
    }
    cleanup_message struct message message = {0};
    if (message_receive(tool->channel_fd, &message) <= 0)
        return false;
    if (message.type == INNER_ADMIT) {
        admit(tool->sandbox, &message);
        return true;
    }
    if (message.type == EVENT_READY)
        return !tool->answered && pass_ready(tool, &message);
    tool->answered = true;
    if (message.type == EVENT_EXITED)
        terminal_relay_flush(&tool->terminal);
    bool last = message.type == EVENT_FAILED || (message.type == EVENT_EXITED && tool->remove);
    if (last)
        dismiss(tool);
    return message_send(tool->sandbox->control_fd, message.type, &message.payload, NULL) >= 0 && !last;
}

static bool pass_from_daemon(struct tool *tool)
{
    cleanup_message struct message message = {0};
    if (message_receive(tool->sandbox->control_fd, &message) <= 0 || (message.type == CONTROL_STOP && !tool->answered))
        return false;
    if (message.type == CONTROL_SHELL_EXEC && tool->refresh)
        tool->refresh(tool);
    /* If the inner init is gone, its socket will say so, after whatever it has sent. */
    if (tool->answered)
        message_send(tool->channel_fd, message.type, &message.payload, &message.fds);
    return true;
}

static void relay(struct tool *tool)
{
    for (bool open = true; open;) {
        struct pollfd fds[WATCH_COUNT] = {
            [WATCH_DAEMON] = {tool->sandbox->control_fd, POLLIN},
            [WATCH_LAUNCHER] = {tool->sandbox->lifeline_fd, POLLIN},
            [WATCH_INNER] = {tool->channel_fd >= 0 ? tool->channel_fd : tool->listener_fd, POLLIN},
            [WATCH_TOOL] = {tool->pid_fd, POLLIN},
            [WATCH_OUTPUT] = {tool->output_fd, POLLIN},
        };
        terminal_relay_watch(&tool->terminal, &fds[WATCH_TERMINAL]);
        if (TEMP_FAILURE_RETRY(poll(fds, WATCH_COUNT, -1)) < 0)
            return;
        terminal_relay_step(&tool->terminal, &fds[WATCH_TERMINAL]);
        if (fds[WATCH_OUTPUT].revents)
            tool_read_output(tool);
        if (fds[WATCH_INNER].revents)
            open = pass_from_inner(tool);
        else if (fds[WATCH_DAEMON].revents)
            open = pass_from_daemon(tool);
        else
            open = !fds[WATCH_LAUNCHER].revents && !fds[WATCH_TOOL].revents;
    }
}

static int explain_failure(const struct tool *tool, struct error *err)
{
    cleanup_buffer struct buffer said = {0};
    size_t size = tool->output.size;
    while (size > 0 && tool->output.data[size - 1] == '\n')
        size--;
    text_escape(&said, buffer_string(&tool->output), size, false);
    error_format_kind(err, ERROR_UNAVAILABLE, "%s did not start the sandbox: %s", tool->name,
                      said.size ? said.data : "it gave no reason");
    return error_negative(error_hint(err, "%s", tool->hint));
}

int outer_run(struct tool *tool, struct error *err)
{
    tool->terminal = TERMINAL_RELAY_NONE;
    signal(SIGPIPE, SIG_IGN);
    /* An engine's monitor detaches itself, and the launcher would take it for the stray of a run that has died. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int r = tool_start(tool, err);
    if (r < 0)
        return r;
    if (tool->channel_fd < 0 || hand_over(tool) >= 0)
        relay(tool);
    dismiss(tool);
    if (!tool->answered)
        return explain_failure(tool, err);
    _exit(EXIT_SUCCESS);
}
