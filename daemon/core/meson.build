core_deps = [config_dep, confine_spec_dep, ipc_dep, policy_json_dep, store_dep]
core_lib = static_library(
  'core',
  files(
    'admission.c',
    'audit.c',
    'housekeeping.c',
    'job.c',
    'lifecycle.c',
    'output.c',
    'recovery.c',
    'run.c',
    'run_command.c',
    'run_limits.c',
    'run_record.c',
    'run_settle.c',
    'run_streams.c',
    'sandbox.c',
    'sandbox_plan.c',
    'service.c',
    'session.c',
    'settle.c',
    'upkeep.c',
    'user.c',
    'workspace.c',
  ),
  dependencies: core_deps,
)
core_dep = declare_dependency(link_with: core_lib, dependencies: core_deps)
