base_lib = static_library(
  'base',
  files(
    'base/alloc.c',
    'base/buffer.c',
    'base/error.c',
    'base/io.c',
    'base/log.c',
    'base/record.c',
    'base/strv.c',
    'base/text.c',
    'base/units.c',
  ),
  include_directories: root_include,
  implicit_include_directories: false,
  gnu_symbol_visibility: 'hidden',
)
base_dep = declare_dependency(link_with: base_lib, include_directories: root_include)

# limits.h must not shadow the C library's, hence no implicit include directory.
protocol_lib = static_library(
  'protocol',
  files('fields.c', 'frame.c', 'json.c', 'json_check.c', 'rpc.c'),
  dependencies: [base_dep, json_c],
  implicit_include_directories: false,
  gnu_symbol_visibility: 'hidden',
)
protocol_dep = declare_dependency(link_with: protocol_lib, dependencies: [base_dep, json_c])
