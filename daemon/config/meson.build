config_deps = [protocol_dep, confine_spec_dep, policy_json_dep, inih]
config_lib = static_library(
  'config',
  files('config.c', 'ini_file.c'),
  # Debian's inih takes its options at run time. Elsewhere a line is limited to inih's 200 bytes.
  c_args: cc.has_header_symbol('ini.h', 'ini_max_line', dependencies: inih) ? ['-DHAVE_INI_RUNTIME_OPTIONS'] : [],
  dependencies: config_deps,
)
config_dep = declare_dependency(link_with: config_lib, dependencies: config_deps)
