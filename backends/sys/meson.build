sys_deps = [base_dep, threads]
sys_lib = static_library(
  'sys',
  files(
    'disk_space.c',
    'host_path.c',
    'linux/beneath.c',
    'linux/command_mark.c',
    'linux/fd.c',
    'linux/file.c',
    'linux/file_access.c',
    'linux/kernel_file.c',
    'linux/landlock.c',
    'linux/listing.c',
    'linux/privilege.c',
    'linux/process.c',
    'linux/process_tree.c',
    'linux/rlimits.c',
    'linux/socket.c',
    'linux/tcp_listener.c',
    'linux/watcher.c',
  ),
  dependencies: sys_deps,
  implicit_include_directories: false,
  gnu_symbol_visibility: 'hidden',
)
sys_dep = declare_dependency(link_with: sys_lib, dependencies: sys_deps)
