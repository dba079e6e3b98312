sys_deps = [wire_dep]
sys_lib = static_library(
  'sys',
  files(
    'beneath.c',
    'command_mark.c',
    'kernel_file.c',
    'landlock.c',
    'listing.c',
    'premises.c',
    'privilege.c',
    'process_tree.c',
  ),
  dependencies: sys_deps,
  implicit_include_directories: false,
)
sys_dep = declare_dependency(link_with: sys_lib, dependencies: sys_deps)
