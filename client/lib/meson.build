sbx_static = static_library(
  'sbx_static',
  files('bytes.c', 'connection.c', 'spawn.c', 'start.c'),
  c_args: '-DSANDBOXD_BINDIR="@0@"'.format(get_option('prefix') / get_option('bindir')),
  dependencies: [protocol_dep, sys_dep],
  implicit_include_directories: false,
)
sbx_dep = declare_dependency(link_with: sbx_static, dependencies: [protocol_dep, sys_dep])

sbx_shared = shared_library(
  'sbx',
  link_whole: sbx_static,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libsbx.sym',
  link_depends: 'libsbx.sym',
  dependencies: [protocol_dep, sys_dep],
  version: '0.1.0',
  soversion: '0',
  install: true,
)
install_headers('sbx.h')

# Named by flags, since meson would otherwise list the internal static libraries, which are not installed.
import('pkgconfig').generate(
  name: 'libsbx',
  description: 'Client library for sandboxd',
  libraries: ['-L${libdir}', '-lsbx'],
  requires: 'json-c',
)
