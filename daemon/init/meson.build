init_deps = [confine_dep, git_dep, masks_dep, shell_dep]
init_lib = static_library(
  'init',
  files(
    'background/drain.c',
    'background/process_report.c',
    'command.c',
    'directory_move.c',
    'evidence_collect.c',
    'file_call/content.c',
    'file_call/entries.c',
    'file_call/file_call.c',
    'init.c',
    'inner_init.c',
    'notifier.c',
    'owner_calls.c',
    'privileged.c',
    'rename_calls.c',
    'shell/fifos.c',
    'shell/interrupt.c',
    'shell/members.c',
    'shell/shell.c',
    'shell/streams.c',
    'supervise.c',
  ),
  dependencies: init_deps,
  implicit_include_directories: false,
)
init_dep = declare_dependency(link_with: init_lib, dependencies: init_deps)
