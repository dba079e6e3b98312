stage_dep = declare_dependency(dependencies: [sys_dep])
