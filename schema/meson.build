embedded_source = custom_target(
  'embedded.c',
  input: files(
    'openrpc.json',
    'sql/0001-workspaces-and-runs.sql',
    'sql/0002-shared-processes.sql',
    'sql/0003-default-policies.sql',
    'sql/0004-run-recipes.sql',
  ),
  output: 'embedded.c',
  command: [find_program('embed.py'), '@OUTPUT@', '@INPUT@'],
)
schema_lib = static_library('schema', embedded_source, include_directories: root_include)
schema_dep = declare_dependency(link_with: schema_lib, include_directories: root_include)

install_data('openrpc.json', install_dir: get_option('datadir') / 'sandboxd')
