proxy_deps = [wire_dep, threads]
proxy_lib = static_library(
  'proxy',
  files(
    'access.c',
    'address.c',
    'dial.c',
    'gateway.c',
    'http.c',
    'proxy.c',
    'relay.c',
    'upstream.c',
  ),
  dependencies: proxy_deps,
  implicit_include_directories: false,
)
proxy_dep = declare_dependency(link_with: proxy_lib, dependencies: proxy_deps)
