view_lib = static_library('view', files('view.c'), dependencies: [sys_dep, mask_set_dep])
view_dep = declare_dependency(link_with: view_lib, dependencies: [sys_dep, mask_set_dep])
