#include "daemon/server/upkeep/gc.h"

#include "backends/sys/process.h"
#include "daemon/server/run/run.h"
#include "daemon/server/workspace/job.h"
#include "daemon/server/workspace/lifecycle.h"
#include "daemon/server/workspace/session.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/log.h"

#define ROUND_INTERVAL_MS 600000
#define TICK_MS 2000
#define IDLE_STACKS 8
#define WORKER_IDLE_MS 300000
/* A directory this young may belong to a workspace that was made after the list of those to keep. */
#define ORPHAN_AGE_MS 60000
/* Between rounds the stored runs may pass their bounds by this share. */
#define OVERSHOOT_SHARE 8

static bool is_in_use(const struct workspace *workspace)
{
    LIST_EACH (struct run, run, &user.runs, link)
        if (run->workspace == workspace)
            return true;
    return !workspace_is_visible(workspace) || workspace->session || workspace->applying;
}

static bool has_expired(const struct workspace *workspace, bool all)
{
    int64_t idle_ms = realtime_ms() - workspace->used_at;
    int64_t pending_ms = service.config.retention.pending_workspaces_ms;
    if (is_in_use(workspace))
        return false;
    if (workspace->pending && workspace->state == WORKSPACE_READY)
        return pending_ms > 0 && idle_ms > pending_ms;
    return all || idle_ms > service.config.retention.empty_workspaces_ms;
}

/* The layer has the last word on whether it holds anything: the row may be older after a power cut. */
static void confirm_pending(struct workspace *workspace)
{
    cleanup_job_reply struct job_reply reply = {0};
    struct error err;
    int r = workspace_job(workspace, &(struct job_order){JOB_STAGE_STATUS}, &reply, &err);
    workspace->pending = r == 0 ? !reply.is_empty : workspace->pending || err.kind != ERROR_NOT_FOUND;
}

static int remove_if_expired(struct workspace *workspace, bool all, struct collected *out, struct error *err)
{
    LOCK_HOLD(&workspace->lock);
    int r = 0;
    if (workspace->state == WORKSPACE_READY && !is_in_use(workspace)) {
        session_await_drained(workspace);
        confirm_pending(workspace);
    }
    if (workspace->state < WORKSPACE_REMOVING && has_expired(workspace, all)) {
        r = workspace_remove(workspace, err);
        out->workspaces++;
    }
    return r;
}

static int expire_workspaces(bool all, struct collected *out, struct error *err)
{
    size_t count = 0;
    cleanup_free struct workspace **expired = xcalloc(user.workspaces.count, sizeof(struct workspace *));
    LIST_EACH (struct workspace, workspace, &user.workspaces, link)
        if (has_expired(workspace, all))
            expired[count++] = workspace_ref(workspace);

    int r = 0;
    for (size_t i = 0; i < count; i++) {
        if (r == 0)
            r = remove_if_expired(expired[i], all, out, err);
        workspace_release(&expired[i]);
    }
    return r;
}

static int collect_store(const struct caller *caller, enum store_kind store, int64_t undo_ms, struct collected *out,
                         struct error *err)
{
    cleanup_strv struct strv keep = {0};
    LIST_EACH (struct workspace, workspace, &user.workspaces, link)
        strv_add(&keep, workspace->id);
    LIST_EACH (struct workspace, workspace, &user.prebuilts, link)
        strv_add(&keep, workspace->id);

    cleanup_job_reply struct job_reply reply = {0};
    struct job_order order = {JOB_STORE_GC, {.gc = {keep, ORPHAN_AGE_MS, undo_ms}}, .store = store};
    int r = user_job(caller, &order, &reply, err);
    out->layers += reply.collected.layers;
    out->undo += reply.collected.undo_records;
    STRV_EACH (orphan, &reply.collected.orphans) {
        cleanup_free char *path = user_store_path(store);
        log_warning("%s/%s holds changes but is not in the database; it is kept", path, orphan);
    }
    return r;
}

static int expire_runs(bool all, struct collected *out, struct error *err)
{
    struct run_retention retention = {
        .ended_before = realtime_ms() - service.config.retention.runs_ms,
        .count = all ? 0 : service.config.retention.runs_count,
        .bytes = service.config.retention.runs_bytes,
    };
    return db_expire_runs(&retention, &out->runs, err);
}

static int collect_layers(const struct caller *caller, bool all, struct collected *out, struct error *err)
{
    int64_t undo_ms = all ? 0 : service.config.retention.undo_ms;
    int r = expire_workspaces(all, out, err);
    for (int store = 0; store < STORE_KIND_COUNT && r == 0; store++)
        r = collect_store(caller, store, undo_ms, out, err);
    if (r == 0)
        r = workspaces_expire_gone(realtime_ms() - undo_ms + 1, err);
    return r;
}

int gc_collect(const struct caller *caller, bool all, struct collected *out, struct error *err)
{
    LOCK_HOLD(&user.collecting);
    user.stored_since_gc = user.runs_since_gc = 0;
    /* Either half may be what makes room for the other. */
    struct error later;
    int r = caller->credentials ? collect_layers(caller, all, out, err) : 0;
    int runs_result = expire_runs(all, out, r < 0 ? &later : err);
    user.disk_measured_at = 0;
    return r < 0 ? r : runs_result;
}

static void collect_unasked(bool with_layers)
{
    user_await_recovery();
    struct caller caller = {.credentials = with_layers && user.has_credentials ? &user.credentials : NULL};
    struct error err;
    if (!service.stopping && gc_collect(&caller, false, &(struct collected){0}, &err) < 0)
        log_warning("housekeeping for uid %u failed: %s", geteuid(), err.message);
}

static void collect_everything(void *unused)
{
    (void)unused;
    collect_unasked(true);
    service.is_collecting = false;
}

static void start_round(void)
{
    service.is_collecting = true;
    task_start(collect_everything, NULL);
}

static bool has_stored_much(void)
{
    return user.runs_since_gc > service.config.retention.runs_count / OVERSHOOT_SHARE ||
           user.stored_since_gc > service.config.retention.runs_bytes / OVERSHOOT_SHARE;
}

static void remove_leftovers(void *unused)
{
    (void)unused;
    struct error err;
    if (user_job(&(struct caller){&user.credentials}, &(struct job_order){JOB_STORE_TRIM}, NULL, &err) < 0)
        log_warning("housekeeping for uid %u failed: %s", geteuid(), err.message);
}

/* What is kept for a quick succession of runs. */
static void give_back_reserves(void)
{
    tasks_trim(IDLE_STACKS);
    memory_trim();
    if (user.has_leftovers)
        task_start(remove_leftovers, NULL);
    user.has_leftovers = false;
}

static void collect_regularly(void *unused)
{
    (void)unused;
    int64_t next_round = monotonic_ms() + ROUND_INTERVAL_MS;
    uint64_t runs_at_last_tick = 0;
    while (!task_is_interrupted()) {
        if (monotonic_ms() >= next_round && !service.is_collecting) {
            next_round = monotonic_ms() + ROUND_INTERVAL_MS;
            start_round();
        }
        workers_retire(WORKER_IDLE_MS);
        if (service.report.tallies[TALLY_RUNS] == runs_at_last_tick)
            give_back_reserves();
        runs_at_last_tick = service.report.tallies[TALLY_RUNS];
        for (int64_t tick = monotonic_ms() + TICK_MS; !task_is_interrupted() && condition_wait(&user.stored, tick);)
            if (has_stored_much() && !user.collecting.held)
                collect_unasked(false);
    }
    give_back_reserves();
}

struct task *gc_start(void)
{
    start_round();
    return task_start(collect_regularly, NULL);
}
