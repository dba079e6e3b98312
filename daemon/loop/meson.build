loop_lib = static_library('loop', files('list.c', 'task.c', 'wait.c', 'watch.c'), dependencies: [sys_dep, libuv])
loop_dep = declare_dependency(link_with: loop_lib, dependencies: [sys_dep, libuv])
