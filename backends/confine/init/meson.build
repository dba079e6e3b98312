init_sources = files(
  'backend_table.c',
  'command.c',
  'directory_move.c',
  'host_facts.c',
  'limiter.c',
  'loopback.c',
  'rename_service.c',
  'sandbox.c',
  'seccomp_filter.c',
  'supervise.c',
  'witness.c',
)
