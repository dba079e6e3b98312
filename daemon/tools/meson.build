tools_lib = static_library('tools', files('tools.c'), dependencies: [core_dep])
tools_dep = declare_dependency(link_with: tools_lib, dependencies: [core_dep])
