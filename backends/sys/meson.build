sys_lib = static_library(
  'sys',
  files(
    'beneath.c',
    'command_mark.c',
    'credentials.c',
    'kernel_file.c',
    'landlock.c',
    'listing.c',
    'message.c',
    'mount_helper.c',
    'premises.c',
    'privilege.c',
    'process_tree.c',
  ),
  dependencies: [base_dep],
)
sys_dep = declare_dependency(link_with: sys_lib, dependencies: [base_dep])
