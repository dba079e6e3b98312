#include "daemon/server/workspace/pids.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "backends/sys/process.h"
#include "daemon/server/ipc/launcher.h"
#include "daemon/server/loop/watch.h"
#include "daemon/server/workspace/mount.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"

/* Puts the ranges of consecutive runs far apart, so that a run which outgrows its own meets none in use. It has no
 * factor in common with PID_RANGES, so every range gets its turn. */
#define RANGE_STRIDE 97
#define ANCHOR_START_MS 60000
#define ANCHOR_PATIENCE_MS 5000

int pids_check_sharing(enum backend_id backend, struct error *err)
{
    if (backend_traits[backend].can_share_processes)
        return 0;
    error_raise(err, ERROR_UNAVAILABLE,
                "backend %s cannot give shared_processes: it keeps each run from signalling any other",
                backend_names[backend]);
    return error_hint(
        err, "use backend native ('sbxctl doctor' tells whether this host has it), or start and end background "
             "jobs in one persistent shell");
}

static bool range_is_in_use(const struct session *session, int64_t range)
{
    LIST_EACH (struct sandbox, member, &session->members, link)
        if (member->pid_range == range)
            return true;
    return false;
}

/* Ranges take turns, so that the pid of a run that has ended names nothing either. The first is chosen by chance, as a
 * pid file may be older than this daemon. */
static int64_t next_range(struct workspace *workspace)
{
    int64_t range = workspace->last_pid_range ?: arc4random_uniform(PID_RANGES) + 1;
    for (int tried = 0; tried < PID_RANGES; tried++) {
        range = (range - 1 + RANGE_STRIDE) % PID_RANGES + 1;
        if (!range_is_in_use(workspace->session, range))
            break;
    }
    return workspace->last_pid_range = range;
}

/* The pid namespace must belong to the user namespace that holds the workspace's mounts, if there is one already. */
static struct fd_list existing_mounts(const struct workspace *workspace)
{
    const struct fd_list *handle = &workspace->session->handle;
    if (handle->count == 0 && workspace->mount)
        handle = &workspace->mount->handle;
    if (handle->count == 0 && workspace->memory)
        handle = &workspace->memory->handle;
    return (struct fd_list){{handle->fds[0]}, MIN(handle->count, 1)};
}

static int start_anchor(const struct caller *caller, struct workspace *workspace, struct error *err)
{
    cleanup_buffer struct buffer payload = {0};
    credentials_encode(caller->credentials, &payload);
    record_put_int(&payload, next_range(workspace));
    struct fd_list mounts = existing_mounts(workspace);
    cleanup_fd int control_fd = launcher_request(LAUNCH_ANCHOR, &payload, &mounts, err);
    if (control_fd < 0)
        return control_fd;

    cleanup_message struct message answer = {0};
    if (task_receive(control_fd, monotonic_ms() + ANCHOR_START_MS, &answer) <= 0)
        return error_raise(err, ERROR_IO, "the workspace's first process did not start");
    if (answer.type != LAUNCH_DONE || answer.fds.count != ANCHOR_FD_COUNT)
        return launcher_failure(&answer, err);

    workspace->anchor = xmalloc(sizeof(*workspace->anchor));
    *workspace->anchor = (struct anchor){.control_fd = TAKE_FD(control_fd), .fds = answer.fds};
    answer.fds.count = 0;
    return 0;
}

/* An anchor sends no messages, so a readable socket means that it has died. */
static bool is_alive(const struct anchor *anchor)
{
    return anchor && poll(&(struct pollfd){anchor->control_fd, POLLIN}, 1, 0) == 0;
}

int pids_assign(const struct caller *caller, struct sandbox *sandbox, struct error *err)
{
    struct workspace *workspace = sandbox->workspace;
    /* A file call shows nobody its pid, and no `kill` in a run is to cut it short. */
    if (sandbox->kind == PLAN_FILE_CALL)
        return 0;
    sandbox->shares_processes = workspace->shares_processes;
    /* Most one-shot workspaces never have a second sandbox, so the first keeps the pids from 2, which no range has. */
    bool is_first_ever = !workspace->name && workspace->sandboxes == 1 && !workspace->pending;
    if (!sandbox->shares_processes && !is_first_ever)
        sandbox->pid_range = next_range(workspace);
    if (!sandbox->shares_processes || !backend_traits[workspace->backend].init_mounts)
        return 0;

    int r = is_alive(workspace->anchor) ? 0 : start_anchor(caller, workspace, err);
    if (r < 0)
        return r;
    sandbox->anchor = workspace->anchor;
    sandbox->anchor->references++;
    return 0;
}

static void kill_anchor(const struct anchor *anchor)
{
    (void)pid_handle_signal(anchor->fds.fds[ANCHOR_PROCESS], SIGKILL);
}

static bool ask_to_end_orphans(const struct anchor *anchor)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    cleanup_fd int answer_fd = ends[0];
    int r = message_send(anchor->control_fd, CONTROL_END_ORPHANS, NULL, &(struct fd_list){{ends[1]}, 1});
    close(ends[1]);
    return r == 0 && task_await_readable(answer_fd, ANCHOR_PATIENCE_MS);
}

void pids_end_orphans(struct sandbox *sandbox)
{
    const struct anchor *anchor = sandbox->anchor;
    if (!anchor || (ask_to_end_orphans(anchor) && is_alive(anchor)))
        return;
    /* The last resort ends the workspace's other processes too. Each waiter needs a descriptor of its own. */
    kill_anchor(anchor);
    cleanup_fd int pid_fd = fcntl(anchor->fds.fds[ANCHOR_PROCESS], F_DUPFD_CLOEXEC, 0);
    task_await_readable(pid_fd, ANCHOR_PATIENCE_MS);
}

void pids_release(struct sandbox *sandbox)
{
    struct anchor *anchor = TAKE_PTR(sandbox->anchor);
    if (!anchor || --anchor->references > 0)
        return;
    if (sandbox->workspace->anchor == anchor)
        sandbox->workspace->anchor = NULL;
    kill_anchor(anchor);
    task_await_readable(anchor->fds.fds[ANCHOR_PROCESS], ANCHOR_PATIENCE_MS);
    fd_close(&anchor->control_fd);
    fd_list_close(&anchor->fds);
    free(anchor);
}
