view_deps = [masks_dep]
view_lib = static_library(
  'view',
  files(
    'devices.c',
    'fingerprint.c',
    'git_files.c',
    'git_objects.c',
    'grants.c',
    'home.c',
    'known_variables.c',
    'links.c',
    'named.c',
    'reach.c',
    'search.c',
    'search_rules.c',
    'secrets.c',
    'settings.c',
    'ssh.c',
    'stores.c',
    'system.c',
    'tools.c',
    'view_build.c',
  ),
  dependencies: view_deps,
  implicit_include_directories: false,
)
view_dep = declare_dependency(link_with: view_lib, dependencies: view_deps)
