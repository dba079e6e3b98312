/* One job in the worker (protocol/wire/jobs.h), as its handler sees it. A handler decodes the client's params, calls
 * the libraries, and fills the reply. Runs as the caller, with umask 0, on a thread of its own. */
#pragma once

#include "backends/stage/stage.h"
#include "protocol/fields.h"
#include "protocol/policy/policy.h"
#include "protocol/wire/jobs.h"

struct job {
    int socket_fd;
    struct fd_list extra_fds;

    /* The request. */
    struct stage_spec stage; /* the stores, the home and the workspace, if there is one */
    const union job_arguments *arguments;
    struct json_object *params;
    struct policy policy;
    const char *state_dir;

    struct progress progress; /* tells the client, and fails once the server has asked the job to stop */
    int64_t reported_ms;      /* when the job began, or last told of its progress */

    struct job_reply reply;
    struct json_object *result;  /* an empty object for the handler to fill, which becomes the reply's `result` */
    struct json_object *details; /* an empty object, whose members join the `data` of an error */
};

/* `content` may be NULL. Safe from several threads at once. */
void job_send_event(const struct job *job, enum job_message type, struct json_object *content);
/* The function behind `progress`. Sends ten events a second at the most. */
bool job_report_progress(void *context, const char *phase, int64_t done, int64_t total);

typedef int job_handler(struct job *job, struct error *err);

job_handler source_inspect_job, stage_create_job, stage_fork_job, stage_destroy_job, stage_tidy_job, stage_sync_job,
    stage_usage_job, stage_status_job, stage_keep_job;
job_handler run_begin_job, run_confirm_job, run_end_job, store_usage_job, store_recover_job, store_gc_job,
    store_trim_job, store_find_reversal_job, net_serve_job, judge_refusals_job;
job_handler changes_job, diff_job, export_job, apply_job, discard_job, undo_job, redo_job, checkpoint_job, rollback_job,
    history_job, revert_job, resolve_job, check_path_job, masks_job;
