# What init needs. The proxy, with its threads and its resolver, is the worker's alone.
net_lib = static_library('net', files('forward.c', 'proxy_env.c'), dependencies: [sys_dep])
net_dep = declare_dependency(link_with: net_lib, dependencies: [sys_dep])

proxy_lib = static_library(
  'proxy',
  files('access.c', 'address.c', 'dial.c', 'gateway.c', 'http.c', 'proxy.c', 'relay.c', 'upstream.c'),
  dependencies: [net_dep, policy_dep, threads],
)
proxy_dep = declare_dependency(link_with: proxy_lib, dependencies: [net_dep, policy_dep, threads])
