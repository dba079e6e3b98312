policy_jobs_lib = static_library(
  'policy_jobs',
  files('check_path.c', 'host_path.c', 'masks.c', 'methods.c', 'net.c'),
  dependencies: [worker_job_dep, mask_index_dep, proxy_dep],
)
policy_jobs_dep = declare_dependency(link_with: policy_jobs_lib, dependencies: [worker_job_dep])
