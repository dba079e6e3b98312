view_deps = [masks_dep]
view_lib = static_library(
  'view',
  files(
    'fingerprint.c',
    'grants.c',
    'home.c',
    'search.c',
    'search_rules.c',
    'secrets.c',
    'stores.c',
    'system.c',
    'view_build.c',
  ),
  dependencies: view_deps,
  implicit_include_directories: false,
)
view_dep = declare_dependency(link_with: view_lib, dependencies: view_deps)
