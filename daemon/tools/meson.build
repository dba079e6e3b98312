tools_deps = [core_dep, file_request_dep, net_dep, shell_protocol_dep]
tools_lib = static_library(
  'tools',
  files('approval.c', 'file_methods.c', 'file_sandbox.c', 'shell.c', 'shell_methods.c', 'shell_state.c', 'tools.c'),
  dependencies: tools_deps,
)
tools_dep = declare_dependency(link_with: tools_lib, dependencies: tools_deps)
