base_deps = [declare_dependency(include_directories: root_include)]
base_lib = static_library(
  'base',
  files(
    'alloc.c',
    'buffer.c',
    'error.c',
    'io.c',
    'log.c',
    'pass.c',
    'path.c',
    'record.c',
    'strv.c',
    'text.c',
    'thread.c',
    'units.c',
  ),
  dependencies: base_deps,
  implicit_include_directories: false,
  gnu_symbol_visibility: 'hidden',
)
base_dep = declare_dependency(link_with: base_lib, dependencies: base_deps)
