worker_job_lib = static_library('worker_job', files('job.c'), dependencies: [protocol_dep, sys_dep])
worker_job_dep = declare_dependency(link_with: worker_job_lib, dependencies: [protocol_dep, sys_dep, view_dep, policy_dep])

subdir('stage')
subdir('policy')

worker_program = declare_dependency(
  sources: files('main.c'),
  dependencies: [worker_job_dep, stage_jobs_dep, policy_jobs_dep, policy_json_dep, libgit2, threads],
)
