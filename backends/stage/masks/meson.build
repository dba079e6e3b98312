# The launcher links this one, so it stays clear of libgit2.
mask_set_lib = static_library(
  'mask_set',
  files('mask_layer.c', 'mask_set.c', 'placeholder.c'),
  dependencies: [sys_dep, policy_dep],
)
mask_set_dep = declare_dependency(link_with: mask_set_lib, dependencies: [sys_dep, policy_dep])

mask_index_dep = declare_dependency(dependencies: [mask_set_dep])
