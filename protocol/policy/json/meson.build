policy_json_deps = [protocol_dep, policy_dep, libmd, threads]
policy_json_lib = static_library(
  'policy_json',
  files(
    'canonical.c',
    'ceiling.c',
    'draft.c',
    'policy_json.c',
  ),
  dependencies: policy_json_deps,
  implicit_include_directories: false,
)
policy_json_dep = declare_dependency(link_with: policy_json_lib, dependencies: policy_json_deps)
