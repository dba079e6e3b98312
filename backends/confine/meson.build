# What the daemon links: plans, messages and verdicts. Nothing here builds a sandbox.
confine_spec_lib = static_library(
  'confine_spec',
  files('audit.c', 'control.c', 'evidence.c', 'memory_files.c', 'plan.c', 'private_files.c'),
  dependencies: [sys_dep, view_dep],
)
confine_spec_core_dep = declare_dependency(link_with: confine_spec_lib, dependencies: [sys_dep, view_dep])
confine_spec_dep = confine_spec_core_dep
subdir('choice')
confine_spec_dep = declare_dependency(dependencies: [confine_spec_core_dep, choice_dep])

# Each directory sets NAME_sources. They make one library, because init and its backends call each other.
confine_extra_deps = []
subdir('init')
subdir('native')
subdir('shell')
subdir('file_call')
subdir('inner')
subdir('bwrap')
subdir('landlock')
subdir('container')
subdir('host')
confine_deps = [confine_spec_dep, mask_set_dep, net_dep, policy_dep, libseccomp, threads] + confine_extra_deps
confine_lib = static_library(
  'confine',
  init_sources + native_sources + shell_sources + file_call_sources + inner_sources + bwrap_sources + landlock_sources + container_sources + host_sources,
  dependencies: confine_deps,
)
confine_dep = declare_dependency(link_with: confine_lib, dependencies: confine_deps)
