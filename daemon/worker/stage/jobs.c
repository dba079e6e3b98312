#include "daemon/worker/stage/jobs.h"

const struct job_method stage_job_methods[] = {
    {"workspace.diff", diff_job},
    {"workspace.export", export_job},
    {"source.inspect", source_inspect_job},
    {"stage.create", stage_create_job},
    {"run.begin", run_begin_job},
    {"run.end", run_end_job},
    {"stage.destroy", stage_destroy_job},
    {"stage.tidy", stage_tidy_job},
    {"stage.sync", stage_sync_job},
    {"stage.usage", stage_usage_job},
    {"stage.status", stage_status_job},
    {"stage.fork", stage_fork_job},
    {"workspace.checkpoint", checkpoint_job},
    {"workspace.rollback", rollback_job},
    {0},
};
