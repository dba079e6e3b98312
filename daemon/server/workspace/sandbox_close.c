/* The end of a sandbox's command, and of the sandbox: stopping it, reading its changes, and taking it down. */

#include "daemon/server/loop/watch.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/layer_sync.h"
#include "daemon/server/workspace/pids.h"
#include "daemon/server/workspace/sandbox_parts.h"
#include "daemon/server/workspace/session.h"
#include "daemon/server/workspace/workspace_ops.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/limits.h"

#define STOP_PATIENCE_MS (KILL_GRACE_MS + 3000)
/* A scan that takes longer has met a layer that is worth freezing. */
#define SLOW_SCAN_MS 5

static struct json_object *run_end(struct sandbox *sandbox, bool last)
{
    struct workspace *workspace = sandbox->workspace;
    int64_t started = monotonic_ms();
    cleanup_job_reply struct job_reply reply = {0};
    struct error err;
    struct job_order order = {JOB_RUN_END, {.end = {sandbox->cursor, last, doing_label(&sandbox->doing)}}};
    int r = workspace_job(workspace, &order, &reply, &err);
    sandbox->doing = (struct doing){0};

    /* What cannot be read is never taken for nothing. */
    workspace->pending = !reply.is_empty;
    layer_sync_schedule(workspace, last && monotonic_ms() - started > SLOW_SCAN_MS ? SYNC_AT_ONCE : SYNC_AFTER_CALL);
    if (r < 0) {
        error_prefix(&err, "the run's changes are kept in the workspace, but could not be listed");
        json_append(sandbox->warnings, json_new_text(err.message));
    }
    return json_parse_object(buffer_string(&reply.result));
}

static void hand_on(struct json_object *scan, const char *key, struct json_object **list)
{
    json_extend(*list, json_get(scan, key));
    json_set(scan, key, *list);
    *list = json_new_array();
}

static void judge_refusals(struct sandbox *sandbox)
{
    CLEANUP(refusals_free) struct refusals refusals = sandbox->refusals;
    sandbox->refusals = (struct refusals){0};
    struct job_order order = {
        JOB_JUDGE_REFUSALS, {.refusals = refusals}, .policy = &sandbox->policy, .home = sandbox->home};
    cleanup_job_reply struct job_reply reply = {0};
    struct error err;
    if (workspace_job(sandbox->workspace, &order, &reply, &err) < 0) {
        error_prefix(&err, "what the sandbox refused could not be listed");
        json_append(sandbox->warnings, json_new_text(err.message));
    }
    cleanup_json struct json_object *result = json_parse_object(buffer_string(&reply.result));
    json_extend(sandbox->denials, json_get(result, "denials"));
}

static struct json_object *scan(struct sandbox *sandbox, bool last)
{
    if (sandbox->refusals.count > 0 && sandbox->kind != PLAN_ESCALATED)
        judge_refusals(sandbox);
    struct json_object *result = sandbox->cursor ? run_end(sandbox, last) : NULL;
    if (!result)
        result = json_new_object();
    if (!json_get(result, "summary"))
        json_set(result, "summary", summary_new_empty());
    hand_on(result, "warnings", &sandbox->warnings);
    hand_on(result, "denials", &sandbox->denials);
    return result;
}

struct json_object *sandbox_end_command(struct sandbox *sandbox)
{
    struct workspace *workspace = sandbox->workspace;
    LOCK_HOLD(&workspace->lock);
    struct json_object *result = scan(sandbox, false);
    (void)workspace_save(workspace, DB_LATER, NULL);
    return result;
}

static void await_process(struct sandbox *sandbox)
{
    while (sandbox->pid_fd >= 0 && !task_await_readable(sandbox->pid_fd, STOP_PATIENCE_MS))
        sandbox_kill(sandbox);
}

/* Returns once no process of the sandbox can write any more. */
static void stop(struct sandbox *sandbox)
{
    /* Before it is ready, a sandbox has run nothing. */
    if (!sandbox->audit || sandbox->has_outcome)
        return;
    (void)sandbox_send(sandbox, CONTROL_STOP, NULL, NULL, NULL);
    while (!sandbox_await_exit(sandbox, STOP_PATIENCE_MS))
        sandbox_kill(sandbox);
    if (!sandbox->has_outcome) {
        fd_close(&sandbox->control_fd);
        await_process(sandbox);
        pids_end_orphans(sandbox);
    }
}

static void close_handle(void *handle)
{
    fd_list_close(handle);
}

static void tear_down(void *argument)
{
    cleanup_free struct sandbox *sandbox = argument;
    cleanup_workspace struct workspace *workspace = sandbox->workspace;

    for (int64_t deadline = monotonic_ms() + AFTER_REPLY_MS;
         !workspace->drain_is_awaited && condition_wait(&workspace->changed, deadline);) {
    }
    if (sandbox->handle_is_last && sandbox->handle.count > 0)
        task_offload(close_handle, &sandbox->handle);
    fd_list_close(&sandbox->handle);
    fd_close(&sandbox->control_fd);
    await_process(sandbox);
    pids_release(sandbox);

    if (sandbox_is_exposed(sandbox)) {
        user.exposed_sandboxes--;
        user.exposed_until = monotonic_ms() + EXPOSURE_AFTERMATH_MS;
    }
    workspace->draining--;
    condition_broadcast(&workspace->changed);

    fd_close(&sandbox->pid_fd);
    free(sandbox->audit);
    json_object_put(sandbox->warnings);
    json_object_put(sandbox->denials);
    refusals_free(&sandbox->refusals);
    ready_free(&sandbox->ready);
    job_reply_free(&sandbox->found);
    view_request_free(&sandbox->view_request);
    free(sandbox->home);
}

static struct session *session_of(const struct sandbox *sandbox)
{
    return sandbox->kind == PLAN_ESCALATED ? NULL : sandbox->workspace->session;
}

/* Does not wait. */
static void let_go(struct sandbox *sandbox)
{
    struct workspace *workspace = sandbox->workspace;
    struct session *session = session_of(sandbox);
    workspace->is_sealed = workspace->sandboxes == 1 && sandbox->ready.is_sealed && sandbox->has_outcome;
    sandbox->handle_is_last = !sandbox->has_outcome || (session && session->was_shared);
    if (session) {
        session_remove(sandbox);
        (void)workspace_save(workspace, DB_LATER, NULL);
    }
    list_remove(&workspace->live_sandboxes, &sandbox->workspace_link);
    workspace->draining++;
    task_start(tear_down, sandbox);
}

void sandbox_abandon(struct sandbox *sandbox)
{
    struct workspace *workspace = sandbox->workspace;
    let_go(sandbox);
    workspace_unlock(workspace);
}

struct json_object *sandbox_close_locked(struct sandbox *sandbox)
{
    const struct session *session = session_of(sandbox);
    stop(sandbox);
    struct json_object *result = scan(sandbox, session && session->members.count == 1);
    let_go(sandbox);
    return result;
}

struct json_object *sandbox_close(struct sandbox *sandbox)
{
    cleanup_workspace struct workspace *workspace = workspace_ref(sandbox->workspace);
    stop(sandbox);
    LOCK_HOLD(&workspace->lock);
    return sandbox_close_locked(sandbox);
}
