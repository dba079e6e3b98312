policy_json_dep = declare_dependency(dependencies: [sys_dep])
