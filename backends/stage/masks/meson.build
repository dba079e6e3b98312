mask_set_dep = declare_dependency(dependencies: [sys_dep])
mask_index_dep = declare_dependency(dependencies: [sys_dep])
