confine_spec_dep = declare_dependency(dependencies: [sys_dep])
confine_dep = declare_dependency(dependencies: [sys_dep])
