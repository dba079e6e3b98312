# The launcher links this one, so it stays clear of libgit2.
mask_set_lib = static_library(
  'mask_set',
  files('git_marks.c', 'git_quiet.c', 'mask_layer.c', 'mask_set.c', 'placeholder.c'),
  dependencies: [sys_dep, policy_dep, libmd],
)
mask_set_dep = declare_dependency(link_with: mask_set_lib, dependencies: [sys_dep, policy_dep])

mask_index_lib = static_library(
  'mask_index',
  files(
    'git_tracking.c',
    'mask_index.c',
    'mask_rules.c',
    'preset_masks.c',
    'secret_content.c',
    'source_tree.c',
    'survey.c',
    'watcher.c',
  ),
  dependencies: [mask_set_dep, libgit2, threads],
)
mask_index_dep = declare_dependency(link_with: mask_index_lib, dependencies: [mask_set_dep, threads])
