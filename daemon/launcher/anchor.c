/* LAUNCH_ANCHOR: starts the process that holds a workspace's shared pid namespace. */

#include "backends/confine/native/anchor.h"

#include <sys/wait.h>

#include "backends/confine/native/namespaces.h"
#include "daemon/launcher/launcher.h"

/* The launcher must not enter a workspace's user namespace, so a go-between does, and stays as the anchor's parent.
 * Returns in the anchor, or with an error. */
static int start_anchor(const struct fd_list *fds, const struct credentials *caller, struct error *err)
{
    int r = fds->count > 1 ? namespaces_enter_owner(fds->fds[1], err) : 0;
    pid_t pid = r < 0 ? r : namespaces_clone(caller, err);
    if (pid <= 0)
        return pid;
    launcher_leave(&(struct fd_list){0});
    _exit(waitpid(pid, NULL, 0) < 0);
}

static _Noreturn void become_anchor(const struct launcher *launcher, const struct message *request,
                                    const struct credentials *caller, int64_t pid_range)
{
    struct fd_list keep = request->fds;
    fd_list_add(&keep, launcher->lifeline_fd);
    launcher_leave(&keep);

    int socket_fd = request->fds.fds[0];
    struct error err = {0};
    struct fd_list answer = {0};
    if (start_anchor(&request->fds, caller, &err) < 0 || anchor_prepare(caller, pid_range, &answer, &err) < 0) {
        failure_send(socket_fd, &err);
        _exit(EXIT_SUCCESS);
    }
    (void)message_send(socket_fd, LAUNCH_DONE, NULL, &answer);
    launcher_leave(&(struct fd_list){{socket_fd, launcher->lifeline_fd}, 2});
    anchor_serve(socket_fd, launcher->lifeline_fd);
}

int launch_anchor(struct launcher *launcher, struct message *request, struct error *err)
{
    struct record record = message_record(request);
    CLEANUP(credentials_free) struct credentials caller = {0};
    credentials_decode(&record, &caller);
    int64_t pid_range = record_get_range(&record, 0, PID_RANGES);
    if (record_end(&record) < 0)
        return error_raise(err, ERROR_INTERNAL, "the launcher got a malformed request");

    pid_t pid = fork();
    if (pid < 0)
        return error_set(err, -errno, "cannot start the workspace's first process");
    if (pid == 0)
        become_anchor(launcher, request, &caller, pid_range);
    children_add(&launcher->children, pid, 0);
    return 0;
}
