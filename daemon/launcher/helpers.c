/* The requests that are done by one short-lived child, and the worker, which the child becomes. */

#include <fcntl.h>

#include "backends/confine/native/memory_store.h"
#include "backends/confine/native/namespaces.h"
#include "backends/confine/native/shared_mounts.h"
#include "backends/sys/privilege.h"
#include "daemon/launcher/launcher.h"
#include "protocol/wire/jobs.h"

struct answer {
    struct buffer payload;
    struct fd_list fds;
};

typedef int helper_function(const struct launcher *launcher, struct message *request, struct answer *answer,
                            struct error *err);

static int run_helper(struct launcher *launcher, struct message *request, helper_function *helper, int also_keep,
                      struct error *err)
{
    pid_t pid = fork();
    if (pid < 0)
        return error_set(err, -errno, "cannot start a helper process");
    if (pid > 0) {
        children_add(&launcher->children, pid, 0);
        return 0;
    }

    struct fd_list keep = request->fds;
    if (also_keep >= 0)
        fd_list_add(&keep, also_keep);
    launcher_leave(&keep);
    int socket_fd = request->fds.fds[0];
    struct answer answer = {0};
    if (helper(launcher, request, &answer, err) < 0)
        failure_send(socket_fd, err);
    else
        (void)message_send(socket_fd, LAUNCH_DONE, &answer.payload, &answer.fds);
    _exit(EXIT_SUCCESS);
}

static int malformed(struct error *err)
{
    return error_raise(err, ERROR_INTERNAL, "the launcher got a malformed request");
}

static int refresh_once(struct message *request, struct error *err)
{
    CLEANUP(shared_mounts_close) struct shared_mounts shared;
    shared_mounts_init(&shared);
    cleanup_view struct view view = {0};
    struct record record = message_record(request);
    view_decode(&record, &view);
    int r = record_end(&record) < 0 ? malformed(err) : shared_mounts_unpack(&request->fds, &shared, err);
    return r < 0 ? r : shared_mounts_refresh_home(&shared, &view, err);
}

/* Stays for more requests, which saves a shell one fork a command. Between them it holds none of the mounts. */
static int refresh(const struct launcher *launcher, struct message *request, struct answer *answer, struct error *err)
{
    (void)launcher, (void)answer;
    struct record record = message_record(request);
    CLEANUP(credentials_free) struct credentials caller = {0};
    credentials_decode(&record, &caller);
    if (record_end(&record) < 0 || request->fds.count != 2)
        return malformed(err);
    int socket_fd = request->fds.fds[0];
    int r = namespaces_enter_owner(request->fds.fds[1], err);
    if (r == 0)
        r = namespaces_become_caller(&caller, err);
    if (r == 0 && namespaces_hold_root_rights(&caller))
        r = privilege_drop_capabilities(err);
    fd_close(&request->fds.fds[1]);
    while (r == 0 && message_send(socket_fd, LAUNCH_DONE, NULL, NULL) == 0) {
        cleanup_message struct message next = {0};
        if (message_receive(socket_fd, &next) <= 0)
            break;
        r = refresh_once(&next, err);
    }
    return r;
}

int launch_refresh(struct launcher *launcher, struct message *request, struct error *err)
{
    return run_helper(launcher, request, refresh, -1, err);
}

static int make_memory_store(const struct launcher *launcher, struct message *request, struct answer *answer,
                             struct error *err)
{
    struct record record = message_record(request);
    CLEANUP(credentials_free) struct credentials owner = {0};
    credentials_decode(&record, &owner);
    int64_t bytes = record_get_range(&record, 1, INT64_MAX);
    if (record_end(&record) < 0)
        return malformed(err);
    return memory_store_create(launcher->state_dir, &owner, bytes, &answer->fds, err);
}

int launch_memory_store(struct launcher *launcher, struct message *request, struct error *err)
{
    return run_helper(launcher, request, make_memory_store, -1, err);
}

/* By descriptor, because the caller may be unable to reach the file, and an upgrade may have replaced it. */
static int become_worker(const struct launcher *launcher, struct message *request, struct answer *answer,
                         struct error *err)
{
    (void)launcher, (void)answer;
    struct record record = message_record(request);
    CLEANUP(credentials_free) struct credentials caller = {0};
    credentials_decode(&record, &caller);
    if (record_end(&record) < 0)
        return malformed(err);
    const char *obstacle = namespaces_overlay_obstacle(caller.uid);
    if (obstacle && setenv("SANDBOXD_OVERLAY_OBSTACLE", obstacle, 1) < 0)
        return error_set(err, -errno, "cannot set up the worker's environment");
    int r = privilege_become_for_exec(&caller, err);
    if (r < 0)
        return r;

    /* The launcher's own socket had this number, so neither descriptor has it. */
    if (dup2(request->fds.fds[0], WORKER_SOCKET_FD) < 0 || fcntl(WORKER_SOCKET_FD, F_SETFL, 0) < 0)
        return error_set(err, -errno, "cannot pass the worker its socket");
    fexecve(LAUNCHER_WORKER_FD, (char *const[]){"sandboxd-worker", NULL}, environ);
    return error_set(err, -errno, "cannot execute sandboxd-worker as uid %u", caller.uid);
}

int launch_worker(struct launcher *launcher, struct message *request, struct error *err)
{
    return run_helper(launcher, request, become_worker, LAUNCHER_WORKER_FD, err);
}
