launcher_program = declare_dependency(
  sources: files('children.c', 'errands.c', 'main.c', 'run.c', 'spares.c'),
  dependencies: [confine_dep],
)
