# glob.h must not shadow the C library's, hence no implicit include directory.
policy_lib = static_library(
  'policy',
  files('glob.c', 'host_rule.c', 'policy.c', 'variables.c', 'visibility.c'),
  dependencies: [base_dep],
  implicit_include_directories: false,
)
policy_dep = declare_dependency(link_with: policy_lib, dependencies: [sys_dep])
