policy_deps = [base_dep]
policy_lib = static_library(
  'policy',
  files(
    'command.c',
    'environment.c',
    'glob.c',
    'host_rule.c',
    'policy.c',
    'proxy_env.c',
    'variables.c',
  ),
  dependencies: policy_deps,
  implicit_include_directories: false,
)
policy_dep = declare_dependency(link_with: policy_lib, dependencies: policy_deps)

subdir('json')
