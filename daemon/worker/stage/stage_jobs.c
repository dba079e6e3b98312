/* The jobs that make, tend, branch and remove a workspace. */

#include "backends/stage/live/keeper.h"
#include "backends/stage/ops/review.h"
#include "backends/stage/ops/rewind.h"
#include "backends/stage/ops/runs.h"
#include "backends/stage/run_log.h"
#include "backends/stage/source.h"
#include "backends/stage/stack.h"
#include "backends/stage/store.h"
#include "daemon/worker/stage/change_json.h"
#include "protocol/base/alloc.h"
#include "protocol/limits.h"

int source_inspect_job(struct job *job, struct error *err)
{
    char **obstacle = &job->reply.source.overlay_obstacle;
    int r = source_inspect(job->stage.source, job->stage.home, job->state_dir, &job->reply.source.path, obstacle, err);
    /* The launcher sets the variable when it knows that no overlay can be mounted for this caller. */
    if (!*obstacle)
        *obstacle = xstrdup_or_null(getenv("SANDBOXD_OVERLAY_OBSTACLE"));
    return r;
}

/* A backend that works in the open store may have no overlay anyway, so its copy needs no excuse. */
static void explain_copy(const struct job *job, struct stage *stage)
{
    const struct tree *source = &stage->trees[TREE_SOURCE];
    bool is_due = job->stage.mode == MODE_COPY && !job->stage.store_path;
    cleanup_free char *drawback = is_due ? source_find_drawback(source->path, source->host_fd, job->state_dir) : NULL;
    if (drawback)
        strv_take(&stage->warnings,
                  xasprintf("%s; this workspace is a copy, which does not follow the host's edits", drawback));
}

int stage_create_job(struct job *job, struct error *err)
{
    struct mode_setup setup = {job->arguments->create.branch, job->arguments->create.timeout_ms ?: -1};
    struct stage stage = {0};
    int r = stage_create(&job->stage, &setup, &stage, err);
    if (r == 0)
        explain_copy(job, &stage);
    strv_extend(&job->reply.warnings, &stage.warnings);
    stage_close(&stage);
    if (r < 0)
        (void)stage_destroy(&job->stage, false, NULL);
    return r;
}

int stage_destroy_job(struct job *job, struct error *err)
{
    return stage_destroy(&job->stage, job->arguments->destroy.leaves_directories, err);
}

int stage_tidy_job(struct job *job, struct error *err)
{
    cleanup_stage struct stage stage = {0};
    int r = stage_open(&job->stage, &stage, err);
    return r < 0 ? r : stage_tidy(&stage, err);
}

static void report(void *job, enum job_message event)
{
    job_send_event(job, event, NULL);
}

int stage_keep_job(struct job *job, struct error *err)
{
    if (job->extra_fds.count != 1)
        return error_raise(err, ERROR_INTERNAL, "the job has no mount to keep");
    struct stage_spec spec = job->stage;
    /* The keeper outlasts every request, so it has nobody to report progress to. */
    spec.progress = NULL;
    const struct keeper_setup setup = {
        .spec = &spec,
        .helper_fd = job->extra_fds.fds[0],
        .is_late = job->arguments->keep.is_late,
        .stop_fd = job->socket_fd,
        .report = report,
        .context = job,
    };
    return keeper_serve(&setup, err);
}

int stage_sync_job(struct job *job, struct error *err)
{
    return run_log_sync(&job->stage, err);
}

int stage_usage_job(struct job *job, struct error *err)
{
    (void)err;
    job->reply.bytes = store_workspace_usage(&job->stage, job->arguments->usage.is_exact);
    return 0;
}

int stage_status_job(struct job *job, struct error *err)
{
    cleanup_review struct review review = {0};
    /* The discard of a whole workspace passes its params on. */
    const char *revision = json_get_string(job->params, "revision");
    int r = stage_open(&job->stage, &review.stage, err) ?: stage_catch_up(&review.stage, false, err);
    if (r == 0)
        review_list(&review, revision != NULL);
    if (r == 0 && (r = review_check_revision(&review, revision, "discarded", err)) < 0)
        json_set_string(job->details, "revision", review.revision);
    if (r < 0)
        return r;
    const struct stage *stage = &review.stage;
    json_set_summary(job->result, change_list_summary(&review.changes));
    job->reply.is_empty = review.changes.count == 0 && stage->state.checkpoint_count == 0;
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
    struct fork_point point = {job->arguments->fork.checkpoint, job->arguments->fork.is_before, &job->reply.warnings};
    return rewind_fork(&job->stage, job->arguments->fork.into, &point, job->arguments->fork.keeps_home, err);
}

int checkpoint_job(struct job *job, struct error *err)
{
    const char *name = NULL;
    cleanup_stage struct stage stage = {0};
    int r = FIELDS_DECODE(job->params, "params", err, FIELD_STRING("checkpoint", &name));
    if (r == 0 && name && (!name[0] || strlen(name) > LIMIT_NAME_BYTES))
        r = error_raise(err, ERROR_INVALID_PARAMS, "params.checkpoint must be 1 to %d bytes long", LIMIT_NAME_BYTES);
    if (r == 0)
        r = stage_open_current(&job->stage, &stage, err);
    if (r == 0)
        r = stack_checkpoint(&stage, name, &name, err);
    if (r < 0)
        return r;
    json_set_string(job->result, "checkpoint", name);
    json_set_strv(job->result, "warnings", &stage.warnings);
    job_set_pending(job, stage_is_pending(&stage));
    return 0;
}
