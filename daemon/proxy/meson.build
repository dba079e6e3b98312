proxy_deps = [wire_dep, threads]
proxy_lib = static_library(
  'proxy',
  files(
    'access.c',
    'address.c',
    'agent.c',
    'dial.c',
    'dns.c',
    'door.c',
    'gateway.c',
    'guest.c',
    'hosts_file.c',
    'http.c',
    'listeners.c',
    'names.c',
    'proxy.c',
    'relay.c',
    'resolver.c',
    'upstream.c',
  ),
  dependencies: proxy_deps,
  implicit_include_directories: false,
)
proxy_dep = declare_dependency(link_with: proxy_lib, dependencies: proxy_deps)
