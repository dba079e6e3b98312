modes_deps = [layers_dep]
modes_lib = static_library(
  'modes',
  files(
    'copy/copy.c',
    'copy/manifest.c',
    'copy/remask.c',
    'copy/tree_copy.c',
    'copy/working_copy.c',
    'direct/direct.c',
    'worktree/checkout.c',
    'worktree/worktree.c',
  ),
  dependencies: modes_deps,
  implicit_include_directories: false,
)
modes_dep = declare_dependency(link_with: modes_lib, dependencies: modes_deps)
