launcher_program = declare_dependency(
  sources: files('anchor.c', 'breeder.c', 'children.c', 'errands.c', 'main.c', 'mount_helper.c', 'run.c', 'spares.c'),
  dependencies: [confine_dep],
)
