worker_program = declare_dependency(
  sources: files(
    'job.c',
    'main.c',
    'net_job.c',
    'policy/check_path.c',
    'policy/masks.c',
    'stage/apply_jobs.c',
    'stage/change_json.c',
    'stage/changes_job.c',
    'stage/diff_job.c',
    'stage/git_json.c',
    'stage/history_jobs.c',
    'stage/run_jobs.c',
    'stage/stage_jobs.c',
    'stage/store_jobs.c',
  ),
  dependencies: [policy_json_dep, proxy_dep, stage_dep, view_dep],
)
