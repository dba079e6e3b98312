changes_deps = [sys_dep, policy_dep, mask_set_dep, libgit2, libmd, dependency('libxxhash', version: '>=0.8'), threads]
changes_lib = static_library(
  'changes',
  files(
    'change_list.c',
    'diff.c',
    'export.c',
    'files.c',
    'journal.c',
    'layer.c',
    'node.c',
    'record.c',
    'renames.c',
    'rewrite.c',
    'scan.c',
    'sensitive.c',
    'tree.c',
    'walk.c',
  ),
  dependencies: changes_deps,
)
changes_dep = declare_dependency(link_with: changes_lib, dependencies: changes_deps)
