store_lib = static_library(
  'store',
  files('chain.c', 'database.c', 'runs.c', 'sql.c', 'workspaces.c'),
  dependencies: [loop_dep, schema_dep, libmd, sqlite],
)
store_dep = declare_dependency(link_with: store_lib, dependencies: [loop_dep])
