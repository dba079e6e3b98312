sandboxd_program = declare_dependency(
  sources: files(
    'admittance.c',
    'delegation.c',
    'listener.c',
    'main.c',
    'options.c',
    'places.c',
    'programs.c',
    'state_directory.c',
    'tenant.c',
  ),
  dependencies: [wire_dep, libsystemd],
)
