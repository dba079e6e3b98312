#include "daemon/server/run/stop.h"

#include <signal.h>

#include "backends/sys/process.h"
#include "daemon/server/run/run.h"
#include "daemon/server/workspace/mount.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"

#define STOP_PATIENCE_MS (KILL_GRACE_MS + 1000)

static void cancel_runs(const struct workspace *workspace)
{
    LIST_EACH (struct run, run, &user.runs, link)
        if (run->workspace == workspace)
            run_stop(run, STATUS_CANCELLED);
}

static void await_cancelled_runs(const struct workspace *workspace)
{
    for (;;) {
        cleanup_run struct run *cancelled = NULL;
        LIST_EACH (struct run, run, &user.runs, link)
            if (!cancelled && run->workspace == workspace && run->status != STATUS_RUNNING)
                cancelled = run_ref(run);
        if (!cancelled)
            return;
        while (cancelled->state != RUN_ENDED)
            condition_wait(&cancelled->changed, NEVER);
    }
}

void sandbox_ask_to_stop(struct sandbox *member)
{
    member->is_stopping = true;
    (void)sandbox_send(member, CONTROL_STOP, NULL, NULL, NULL);
    /* A command that shares its pid namespace may have stopped init. */
    if (member->pid_fd >= 0)
        (void)pid_handle_signal(member->pid_fd, SIGCONT);
    condition_broadcast(&member->workspace->changed);
}

/* Each owner closes its sandbox when that has ended. A file call is let finish, so as not to leave half a file. */
static void ask_members_to_stop(struct workspace *workspace)
{
    LIST_EACH (struct sandbox, member, &workspace->session->members, link)
        if (member->kind != PLAN_FILE_CALL)
            sandbox_ask_to_stop(member);
}

static bool has_stopping_member(const struct workspace *workspace)
{
    LIST_EACH (struct sandbox, member, &workspace->live_sandboxes, workspace_link)
        if (member->is_stopping)
            return true;
    return false;
}

void workspace_await_stopped(struct workspace *workspace)
{
    int64_t deadline = monotonic_ms() + STOP_PATIENCE_MS;
    while (has_stopping_member(workspace) && condition_wait(&workspace->changed, deadline)) {
    }
    LIST_EACH (struct sandbox, member, &workspace->live_sandboxes, workspace_link)
        if (member->is_stopping && !member->exited && member->shares_processes)
            sandbox_kill(member);
    while (has_stopping_member(workspace))
        condition_wait(&workspace->changed, NEVER);
    await_cancelled_runs(workspace);
}

void workspace_stop(struct workspace *workspace)
{
    /* A run that is being set up holds the lock, and others may arrive while this waits for it. */
    cancel_runs(workspace);
    lock_acquire(&workspace->lock);
    cancel_runs(workspace);
    if (workspace->session)
        ask_members_to_stop(workspace);
    lock_release(&workspace->lock);

    workspace_await_stopped(workspace);

    lock_acquire(&workspace->lock);
    if (!workspace->session)
        mount_give_up(workspace);
    lock_release(&workspace->lock);
}
