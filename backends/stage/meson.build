subdir('copy')
subdir('direct')
subdir('worktree')
stage_deps = [changes_dep, view_dep, mask_index_dep]
stage_lib = static_library(
  'stage',
  files(
    'mode.c',
  ),
  copy_sources + direct_sources + worktree_sources,
  dependencies: stage_deps,
)
stage_dep = declare_dependency(link_with: stage_lib, dependencies: stage_deps)
