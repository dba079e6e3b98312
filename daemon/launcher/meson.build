launcher_program = declare_dependency(
  sources: files(
    'anchor.c',
    'blanks.c',
    'children.c',
    'helpers.c',
    'main.c',
    'memory_store.c',
    'mount_helper.c',
    'run.c',
    'zygote.c',
  ),
  dependencies: [init_dep],
)
