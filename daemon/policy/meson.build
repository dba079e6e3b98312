policy_json_lib = static_library(
  'policy_json',
  files('ceiling.c', 'command.c', 'compare.c', 'draft.c', 'environment.c', 'policy_cache.c', 'policy_json.c', 'seal.c', 'words.c'),
  dependencies: [protocol_dep, policy_dep, libmd, threads],
)
policy_json_dep = declare_dependency(link_with: policy_json_lib, dependencies: [protocol_dep, policy_dep])
