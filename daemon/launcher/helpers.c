/* The small helpers: the refresher, and the child that becomes the worker. Each begins with the launcher's credentials.
 */

#include <fcntl.h>

#include "backends/confine/native/namespaces.h"
#include "backends/confine/native/shared_mounts.h"
#include "backends/sys/privilege.h"
#include "daemon/launcher/launcher.h"
#include "protocol/wire/jobs.h"

static int refresh_once(struct message *request, struct error *err)
{
    CLEANUP(shared_mounts_close) struct shared_mounts shared = SHARED_MOUNTS_NONE;
    cleanup_view struct view view = {0};
    struct record record = message_record(request);
    pass_view(PASS_READ(&record), &view);
    if (record_end(&record) < 0)
        return error_raise(err, ERROR_INTERNAL, "the launcher got a malformed request");
    int r = shared_mounts_unpack(&request->fds, &shared, err);
    return r < 0 ? r : shared_mounts_refresh_home(&shared, &view, err);
}

/* Stays for more requests, which saves a shell one fork a command. Between them it holds none of the mounts. */
int become_refresher(struct helper_request *request, struct error *err)
{
    int r = namespaces_enter_owner(request->fds.fds[1], err);
    if (r == 0)
        r = namespaces_become_caller(&request->caller, err);
    if (r == 0 && namespaces_hold_root_rights(&request->caller))
        r = privilege_drop_capabilities(err);
    fd_close(&request->fds.fds[1]);
    while (r == 0 && message_send(request->socket_fd, LAUNCH_DONE, NULL, NULL) == 0) {
        cleanup_message struct message next = {0};
        if (message_receive(request->socket_fd, &next) <= 0)
            break;
        r = refresh_once(&next, err);
    }
    return r;
}

/* By descriptor, because the caller may be unable to reach the file, and an upgrade may have replaced it. */
int become_worker(struct helper_request *request, struct error *err)
{
    const char *obstacle = namespaces_overlay_obstacle(request->caller.uid);
    if (obstacle && setenv("SANDBOXD_OVERLAY_OBSTACLE", obstacle, 1) < 0)
        return error_set(err, -errno, "cannot set up the worker's environment");
    int r = privilege_become_for_exec(&request->caller, err);
    if (r < 0)
        return r;

    /* The launcher's own socket had this number, so neither descriptor has it. */
    if (dup2(request->socket_fd, WORKER_SOCKET_FD) < 0 || fcntl(WORKER_SOCKET_FD, F_SETFL, 0) < 0)
        return error_set(err, -errno, "cannot pass the worker its socket");
    fexecve(LAUNCHER_WORKER_FD, (char *const[]){"sandboxd-worker", NULL}, environ);
    return error_set(err, -errno, "cannot execute sandboxd-worker as uid %u", request->caller.uid);
}
