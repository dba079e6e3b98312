shell_deps = [wire_dep]
shell_lib = static_library(
  'shell',
  files(
    'script.c',
    'state.c',
  ),
  dependencies: shell_deps,
  implicit_include_directories: false,
)
shell_dep = declare_dependency(link_with: shell_lib, dependencies: shell_deps)
