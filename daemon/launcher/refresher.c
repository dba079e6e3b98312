#include "daemon/launcher/refresher.h"

#include <sys/socket.h>

#include "backends/confine/native/session.h"
#include "daemon/launcher/launcher.h"
#include "protocol/base/io.h"

#define REFRESHER_IDLE_MS 30000

/* The sessions of other backends have nothing that could be stale. */
static int refresh(struct message *request, struct error *err)
{
    struct fd_list packed = {0};
    for (size_t i = 1; i < request->fds.count; i++)
        fd_list_add(&packed, TAKE_FD(request->fds.fds[i]));
    CLEANUP(session_close) struct session session;
    session_init(&session);
    int r = session_unpack(&packed, &session, NULL) < 0 ? 0 : session_refresh(&session, err);
    fd_list_close(&packed);
    return r;
}

/* It lets go of the session and says that it is idle before it answers, since the next request may follow at once. */
static _Noreturn void refresher_main(int socket_fd)
{
    launcher_leave(&(struct fd_list){{socket_fd}, 1});
    for (;;) {
        cleanup_message struct message request = {0};
        if (message_receive(socket_fd, &request) <= 0)
            _exit(EXIT_SUCCESS);
        struct error err = {0};
        int r = refresh(&request, &err);
        (void)send(socket_fd, "i", 1, MSG_NOSIGNAL);
        if (r < 0)
            failure_send(request.fds.fds[0], &err);
        else
            (void)message_send(request.fds.fds[0], LAUNCH_DONE, NULL, NULL);
    }
}

static int refresher_start(struct launcher *launcher)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    fd_close(&launcher->refresher.socket_fd);
    launcher->refresher.socket_fd = pair[0];
    cleanup_fd int child_fd = pair[1];
    pid_t pid = fork();
    if (pid == 0)
        refresher_main(child_fd);
    if (pid < 0)
        return -errno;
    children_add(&launcher->children, pid, 0);
    return 0;
}

int launch_refresh(struct launcher *launcher, struct message *request, struct error *err)
{
    struct refresher *refresher = &launcher->refresher;
    refresher->expires_ms = monotonic_ms() + REFRESHER_IDLE_MS;
    char idle = 0;
    if (refresher->socket_fd >= 0 && recv(refresher->socket_fd, &idle, 1, MSG_DONTWAIT) == 1 &&
        message_send(refresher->socket_fd, request->type, NULL, &request->fds) == 0)
        return 0;
    int r = refresher_start(launcher);
    if (r == 0)
        r = message_send(refresher->socket_fd, request->type, NULL, &request->fds);
    return r < 0 ? error_set(err, r, "cannot start a helper process") : 0;
}

int64_t refresher_tend(struct refresher *refresher)
{
    if (monotonic_ms() >= refresher->expires_ms)
        fd_close(&refresher->socket_fd);
    return refresher->socket_fd < 0 ? INT64_MAX : refresher->expires_ms;
}
