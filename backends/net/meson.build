# What init needs. The proxy, with its threads and its resolver, is the worker's alone.
net_lib = static_library('net', files('forward.c', 'proxy_env.c'), dependencies: [sys_dep])
net_dep = declare_dependency(link_with: net_lib, dependencies: [sys_dep])
