git_deps = [wire_dep, libgit2, libmd]
git_lib = static_library(
  'git',
  files(
    'ignore.c',
    'index_marks.c',
    'index_quiet.c',
    'linked.c',
    'patch.c',
    'paths.c',
    'settings.c',
    'tracking.c',
  ),
  dependencies: git_deps,
  implicit_include_directories: false,
)
git_dep = declare_dependency(link_with: git_lib, dependencies: git_deps)
