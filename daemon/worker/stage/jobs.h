/* The handlers of `stage_job_methods`. */
#pragma once

#include "daemon/worker/job.h"

int diff_job(struct job *job, struct error *err);
int export_job(struct job *job, struct error *err);
int source_inspect_job(struct job *job, struct error *err);
int stage_create_job(struct job *job, struct error *err);
int stage_destroy_job(struct job *job, struct error *err);
int stage_tidy_job(struct job *job, struct error *err);
int stage_keep_job(struct job *job, struct error *err);
int stage_sync_job(struct job *job, struct error *err);
int stage_usage_job(struct job *job, struct error *err);
int stage_status_job(struct job *job, struct error *err);
int stage_fork_job(struct job *job, struct error *err);
int checkpoint_job(struct job *job, struct error *err);
int rollback_job(struct job *job, struct error *err);
int run_begin_job(struct job *job, struct error *err);
int run_confirm_job(struct job *job, struct error *err);
int run_end_job(struct job *job, struct error *err);
int changes_job(struct job *job, struct error *err);
int apply_job(struct job *job, struct error *err);
int discard_job(struct job *job, struct error *err);
int undo_job(struct job *job, struct error *err);
int store_recover_job(struct job *job, struct error *err);
int store_gc_job(struct job *job, struct error *err);
int store_trim_job(struct job *job, struct error *err);
