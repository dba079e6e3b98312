/* The process that blanks are forked from. It has become one caller and holds that caller's template; for each socket
 * that it is sent, it starts an init that waits there for a LAUNCH_RUN. It says LAUNCH_DONE once it is ready, and ends
 * after its own socket and its last child. */

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "backends/confine/native/namespaces.h"
#include "backends/confine/native/native.h"
#include "daemon/launcher/launcher.h"

/* The socket stays open to the end, which tells the launcher when that is. */
static _Noreturn void blank_main(struct sandbox *sandbox, const struct plan *model, int socket_fd)
{
    signal(SIGCHLD, SIG_DFL);
    struct error err = {0};
    int r = native_prepare_blank(sandbox, model, &err);
    struct message request = {0};
    if (message_receive(socket_fd, &request) <= 0)
        _exit(EXIT_SUCCESS);
    launcher_run_init(sandbox, &request, r < 0 ? &err : NULL);
}

/* A request may be waiting on the socket already. */
static void refuse_waiting_request(int socket_fd, const struct error *err)
{
    cleanup_message struct message request = {0};
    if (shutdown(socket_fd, SHUT_RD) == 0 && message_receive(socket_fd, &request) > 0 && request.fds.count > 0)
        failure_send(request.fds.fds[0], err);
}

static void make_blanks(struct sandbox *sandbox, const struct plan *model, int own_fd)
{
    for (;;) {
        cleanup_message struct message order = {0};
        if (message_receive(own_fd, &order) <= 0 || order.fds.count != 1)
            return;
        struct error err = {0};
        pid_t pid = namespaces_clone(&model->credentials, &err);
        if (pid == 0) {
            close(own_fd);
            blank_main(sandbox, model, order.fds.fds[0]);
        }
        if (pid < 0)
            refuse_waiting_request(order.fds.fds[0], &err);
    }
}

static _Noreturn void zygote_main(const struct launcher *launcher, const struct plan *model, int socket_fd)
{
    struct sandbox sandbox;
    launcher_begin_init(launcher, 0, &(struct fd_list){{socket_fd}, 1}, &sandbox);
    /* Children are reaped as they end, and wait() returns when none is left. */
    signal(SIGCHLD, SIG_IGN);
    if (native_prepare_template(&sandbox, model, NULL) == 0 && message_send(socket_fd, LAUNCH_DONE, NULL, NULL) == 0)
        make_blanks(&sandbox, model, socket_fd);
    close(socket_fd);
    (void)wait(NULL);
    _exit(EXIT_SUCCESS);
}

int zygote_start(struct launcher *launcher, const struct plan *model)
{
    cleanup_fd int own_fd = -1;
    cleanup_fd int zygote_fd = -1;
    if (socket_pair_new(&own_fd, &zygote_fd) < 0 || fcntl(own_fd, F_SETFL, O_NONBLOCK) < 0)
        return -errno;
    pid_t pid = namespaces_fork(&model->credentials, NULL);
    if (pid == 0)
        zygote_main(launcher, model, zygote_fd);
    if (pid < 0)
        return pid;
    children_add(&launcher->children, pid, 0);
    return TAKE_FD(own_fd);
}
