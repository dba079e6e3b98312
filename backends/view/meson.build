view_deps = [wire_dep]
view_lib = static_library(
  'view',
  files(
    'visibility.c',
  ),
  dependencies: view_deps,
  implicit_include_directories: false,
)
view_dep = declare_dependency(link_with: view_lib, dependencies: view_deps)
