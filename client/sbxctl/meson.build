subdir('mcp')

sbxctl_program = declare_dependency(
  sources: [
    mcp_sources,
    files(
      'cli.c',
      'environment.c',
      'format.c',
      'help.c',
      'main.c',
      'options.c',
      'policy_file.c',
      'print.c',
      'progress.c',
      'source.c',
      'target.c',
    ),
  ],
  dependencies: sbx_dep,
)
