#include "daemon/server/upkeep/recovery.h"

#include "backends/sys/process.h"
#include "daemon/server/loop/watch.h"
#include "daemon/server/run/run.h"
#include "daemon/server/workspace/default_policy.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/layer_sync.h"
#include "daemon/server/workspace/lifecycle.h"
#include "daemon/server/workspace/workspace_ops.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"
#include "protocol/base/text.h"
#include "protocol/limits.h"
#include "protocol/policy/json/policy_json.h"

/* By then the sandboxes of a dead server have ended themselves. */
#define ORPHAN_PATIENCE_MS (KILL_GRACE_MS + 500)

struct repair {
    struct workspace *workspace;
    struct strv lost_runs; /* the oldest first */
};

/* The pid may belong to somebody else by now, which costs only the wait. */
static void await_old_session(int64_t pid)
{
    cleanup_fd int pid_fd = pid > 0 ? pid_handle_open((pid_t)pid) : -1;
    if (pid < 0)
        task_sleep(ORPHAN_PATIENCE_MS);
    task_await_readable(pid_fd, ORPHAN_PATIENCE_MS);
}

static struct json_object *scan_old_session(struct workspace *workspace)
{
    await_old_session(workspace->session_pid);
    cleanup_job_reply struct job_reply reply = {0};
    struct error err;
    int r = workspace_job(workspace, &(struct job_order){JOB_RUN_END, {.end.is_last = true}}, &reply, &err);
    if (r < 0)
        log_warning("cannot read the changes of the interrupted runs in %s: %s", workspace->id, err.message);
    workspace->pending = !reply.is_empty;
    layer_sync_schedule(workspace, SYNC_AFTER_CALL);
    return json_parse_object(buffer_string(&reply.result));
}

static void close_lost_run(const char *id, struct json_object *scan)
{
    struct error err;
    if (run_close_lost(id, scan, &err) < 0)
        log_error("cannot close the interrupted run %s: %s", id, err.message);
    else
        log_info("run %s uid=%u status=lost", id, geteuid());
}

static void repair_workspace(void *argument)
{
    cleanup_free struct repair *repair = argument;
    cleanup_workspace struct workspace *workspace = repair->workspace;
    cleanup_strv struct strv lost_runs = repair->lost_runs;

    lock_acquire(&workspace->lock);
    struct error err;
    if (workspace->applying && workspace_recover_apply(workspace, &err) < 0)
        log_error("cannot recover the interrupted apply of %s: %s", workspace->id, err.message);

    cleanup_json struct json_object *scan = NULL;
    if (workspace->state == WORKSPACE_READY && (workspace->session_pid != 0 || lost_runs.count > 0))
        scan = scan_old_session(workspace);
    else
        await_old_session(workspace->state == WORKSPACE_REMOVING ? workspace->session_pid : 0);
    workspace->session_pid = 0;
    (void)workspace_save(workspace, DB_LATER, NULL);
    STRV_EACH (id, &lost_runs)
        close_lost_run(id, scan);
    lock_release(&workspace->lock);

    if (workspace->state == WORKSPACE_REMOVING)
        workspace_remove_later(workspace);
    user.recoveries--;
    condition_broadcast(&user.recovered);
}

/* An older row does not say whether its policy was named. One that is not the built-in policy was. */
static enum policy_choice infer_policy_choice(const struct workspace *workspace)
{
    cleanup_policy struct policy stored = {0};
    cleanup_policy struct policy built_in = {0};
    struct error ignored = {0};
    bool is_built_in = workspace_stored_policy(workspace, &stored, &ignored) == 0 &&
                       policy_resolve(NULL, service.config.ceiling, &built_in, &ignored) == 0 &&
                       string_equal(stored.hash, built_in.hash);
    return is_built_in ? POLICY_FOLLOWS_DEFAULT : POLICY_WAS_NAMED;
}

/* Takes the workspace's own runs out of `unfinished`. */
static void restore_workspace(struct workspace *workspace, struct run_rows *unfinished)
{
    struct error err;
    if (workspace_check_loaded(workspace, &err) < 0) {
        log_error("%s; its layers are left alone", err.message);
        return;
    }
    user_set_credentials(&workspace->credentials);
    if (workspace->policy_choice == POLICY_CHOICE_UNKNOWN)
        workspace->policy_choice = infer_policy_choice(workspace);
    workspace_update_default(workspace);
    bool is_lost = workspace->mode == MODE_TMPFS && workspace->state == WORKSPACE_READY;
    workspace_set_state(workspace, is_lost ? WORKSPACE_LOST : workspace->state);

    /* What such a sandbox has queued at the socket must not pass for a client's. */
    if (workspace->session_pid != 0 && !backend_traits[workspace->backend].init_mounts)
        user.exposed_until = monotonic_ms() + ORPHAN_PATIENCE_MS + EXPOSURE_AFTERMATH_MS;

    struct strv lost_runs = {0};
    for (size_t i = 0; i < unfinished->count; i++) {
        if (string_equal(unfinished->items[i].workspace, workspace->id)) {
            strv_add(&lost_runs, unfinished->items[i].id);
            run_row_free(&unfinished->items[i]);
        }
    }
    if (lost_runs.count > 0 || workspace->applying || workspace->session_pid != 0 ||
        workspace->state == WORKSPACE_REMOVING) {
        user.recoveries++;
        struct repair *repair = xmalloc(sizeof(*repair));
        *repair = (struct repair){workspace_ref(workspace), lost_runs};
        task_start(repair_workspace, repair);
    }
}

int recovery_start(struct error *err)
{
    struct list workspaces = {0};
    CLEANUP(run_rows_free) struct run_rows unfinished = {0};
    int r = default_policies_load(err);
    if (r == 0)
        r = workspaces_load(&workspaces, err);
    if (r == 0)
        r = db_list_unfinished_runs(&unfinished, err);

    LIST_EACH (struct workspace, loaded, &workspaces, link) {
        cleanup_workspace struct workspace *workspace = loaded;
        list_remove(&workspaces, &workspace->link);
        if (r == 0)
            restore_workspace(workspace, &unfinished);
    }
    for (size_t i = 0; i < unfinished.count && r == 0; i++)
        if (unfinished.items[i].id[0])
            close_lost_run(unfinished.items[i].id, NULL);
    return r;
}
