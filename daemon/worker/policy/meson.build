policy_jobs_lib = static_library(
  'policy_jobs',
  files('masks.c', 'methods.c'),
  dependencies: [worker_job_dep, mask_index_dep],
)
policy_jobs_dep = declare_dependency(link_with: policy_jobs_lib, dependencies: [worker_job_dep])
