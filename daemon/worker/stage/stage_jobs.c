/* The jobs that make, tend, branch and remove a workspace. */

#include "backends/stage/history.h"
#include "backends/stage/run_log.h"
#include "backends/stage/source.h"
#include "backends/stage/store.h"
#include "daemon/worker/stage/jobs.h"
#include "daemon/worker/stage/review.h"
#include "protocol/limits.h"

int source_inspect_job(struct job *job, struct error *err)
{
    cleanup_free char *path = NULL;
    cleanup_free char *canonical = NULL;
    cleanup_free char *obstacle = NULL;
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_PATH("source", &path, .required = true));
    if (r == 0)
        r = source_inspect(path, job->home, job->state_dir, &canonical, &obstacle, err);
    json_set_string(job->result, "source", canonical);
    /* The launcher sets the variable when it knows that no overlay can be mounted for this caller. */
    json_set(job->result, "overlay_obstacle", json_new_text(obstacle ? obstacle : getenv("SANDBOXD_OVERLAY_OBSTACLE")));
    return r;
}

int stage_create_job(struct job *job, struct error *err)
{
    struct mode_setup setup = {.timeout_ms = -1};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_STRING("branch", &setup.branch),
                          FIELD_INT("timeout_ms", &setup.timeout_ms, 0, INT64_MAX));
    if (r < 0)
        return r;

    struct progress progress = job_progress(job);
    struct stage_spec spec = job_stage_spec(job, &progress);
    struct stage stage = {0};
    r = stage_create(&spec, &setup, &stage, err);
    json_set_strv(job->result, "warnings", &stage.warnings);
    stage_close(&stage);
    if (r < 0)
        (void)stage_destroy(&spec, false, NULL);
    return r;
}

int stage_destroy_job(struct job *job, struct error *err)
{
    bool leave = false;
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_BOOL("leave", &leave));
    struct stage_spec spec = job_stage_spec(job, NULL);
    return r < 0 ? r : stage_destroy(&spec, leave, err);
}

int stage_tidy_job(struct job *job, struct error *err)
{
    cleanup_job_stage struct job_stage opened = {0};
    int r = job_stage_open(job, &opened, err);
    if (r == 0 && opened.stage.run_log.live)
        r = run_log_catch_up(&opened.stage, true, err);
    if (r < 0 || opened.stage.run_log.live)
        return r;
    run_log_sweep(&opened.stage);
    return history_tidy(&opened.stage, err);
}

static void report_ready(void *job)
{
    cleanup_json struct json_object *event = json_new_object();
    json_set_bool(event, "ready", true);
    job_send_event(job, event);
}

/* Its one extra descriptor leads to the mount's helper. Lasts until the daemon asks it to stop. */
int stage_keep_job(struct job *job, struct error *err)
{
    struct stage_spec spec = job_stage_spec(job, NULL);
    struct keeper_setup setup = {&spec, job->extra_fds.fds[0], .stop_fd = job->socket_fd, .on_ready = report_ready,
                                 .context = job};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_BOOL("late", &setup.is_late));
    if (r == 0 && job->extra_fds.count != 1)
        r = error_raise(err, ERROR_INTERNAL, "the job has no mount to keep");
    return r < 0 ? r : keeper_serve(&setup, err);
}

int stage_sync_job(struct job *job, struct error *err)
{
    struct stage_spec spec = job_stage_spec(job, NULL);
    return run_log_sync(&spec, err);
}

int stage_usage_job(struct job *job, struct error *err)
{
    bool all = false;
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_BOOL("all", &all));
    struct stage_spec spec = job_stage_spec(job, NULL);
    if (r == 0)
        json_set_int(job->result, "bytes", all || !spec.id ? store_usage(job->store_fd) : store_workspace_usage(&spec));
    return r;
}

int stage_status_job(struct job *job, struct error *err)
{
    cleanup_review struct review review = {0};
    int r = review_open(job, &(struct strv){0}, &(struct strv){0}, &review, err);
    if (r < 0)
        return r;
    const struct stage *stage = &review.opened.stage;
    struct summary summary = change_list_summary(&review.changes);
    json_set_summary(job->result, "summary", &summary);
    json_set_bool(job->result, "unsynced", stage->run_log.unsynced);

    struct json_object *checkpoints = json_set_array(job->result, "checkpoints");
    for (size_t i = 0; i < stage->state.checkpoint_count; i++) {
        struct json_object *checkpoint = json_new_object();
        json_set_string(checkpoint, "checkpoint", stage->state.checkpoints[i].name);
        json_set_int(checkpoint, "created_at", stage->state.checkpoints[i].created_at);
        json_append(checkpoints, checkpoint);
    }
    return 0;
}

int stage_fork_job(struct job *job, struct error *err)
{
    const char *into = NULL;
    const char *checkpoint = NULL;
    cleanup_job_stage struct job_stage opened = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_STRING("into", &into, .required = true),
                          FIELD_STRING("checkpoint", &checkpoint));
    if (r == 0)
        r = job_stage_open_current(job, &opened, err);
    return r < 0 ? r : history_fork(&opened.stage, into, checkpoint, job->workspace.is_live, err);
}

int checkpoint_job(struct job *job, struct error *err)
{
    const char *name = NULL;
    cleanup_job_stage struct job_stage opened = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_STRING("checkpoint", &name));
    if (r == 0 && name && (!name[0] || strlen(name) > LIMIT_NAME_BYTES))
        r = error_raise(err, ERROR_INVALID_PARAMS, "params.checkpoint must be 1 to %d bytes long", LIMIT_NAME_BYTES);
    if (r == 0)
        r = job_stage_open_current(job, &opened, err);
    if (r == 0)
        r = history_checkpoint(&opened.stage, name, job->workspace.is_live, &name, err);
    if (r < 0)
        return r;
    json_set_string(job->result, "checkpoint", name);
    json_set_strv(job->result, "warnings", &opened.stage.warnings);
    json_set_pending(job->result, &opened.stage);
    return 0;
}

static int roll_back_live(struct stage *stage, const char *name, struct error *err)
{
    const struct checkpoint *checkpoint = NULL;
    cleanup_keeper struct keeper *keeper = NULL;
    int r = history_find_checkpoint(stage, name, &checkpoint, err);
    if (r == 0)
        r = job_borrow_keeper(stage, &keeper, err);
    return r < 0 ? r : keeper_roll_back(keeper, stage, checkpoint, err);
}

int rollback_job(struct job *job, struct error *err)
{
    const char *name = NULL;
    cleanup_job_stage struct job_stage opened = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_STRING("checkpoint", &name, .required = true));
    if (r == 0)
        r = job_stage_open_current(job, &opened, err);
    if (r == 0)
        r = (job->workspace.is_live ? roll_back_live : history_rollback)(&opened.stage, name, err);
    if (r == 0)
        json_set_pending(job->result, &opened.stage);
    return r;
}
