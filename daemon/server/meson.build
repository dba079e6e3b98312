server_deps = [core_dep, libsystemd, schema_dep, tools_dep]
server_lib = static_library(
  'server',
  files(
    'change_methods.c',
    'connection.c',
    'daemon_methods.c',
    'delegation.c',
    'directory.c',
    'dispatch.c',
    'execute.c',
    'listener.c',
    'options.c',
    'peer.c',
    'policy_methods.c',
    'request.c',
    'run_methods.c',
    'run_request.c',
    'workspace_methods.c',
  ),
  dependencies: server_deps,
)
server_dep = declare_dependency(link_with: server_lib, dependencies: server_deps)
