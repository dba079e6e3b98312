stage_jobs_deps = [worker_job_dep, stage_dep]
stage_jobs_lib = static_library(
  'stage_jobs',
  files(
    'apply_jobs.c',
    'changes_job.c',
    'diff_job.c',
    'export_job.c',
    'job_stage.c',
    'jobs.c',
    'review.c',
    'run_jobs.c',
    'stage_jobs.c',
    'store_jobs.c',
    'verdict.c',
  ),
  dependencies: stage_jobs_deps,
)
stage_jobs_dep = declare_dependency(link_with: stage_jobs_lib, dependencies: stage_jobs_deps)
