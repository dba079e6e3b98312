# No library has its own directory on the include path: limits.h and glob.h would shadow the C library's.
protocol_deps = [base_dep, json_c]
protocol_lib = static_library(
  'protocol',
  files(
    'fields.c',
    'frame.c',
    'json.c',
    'json_check.c',
    'rpc.c',
  ),
  dependencies: protocol_deps,
  implicit_include_directories: false,
  gnu_symbol_visibility: 'hidden',
)
protocol_dep = declare_dependency(link_with: protocol_lib, dependencies: protocol_deps)

subdir('policy')
subdir('wire')
