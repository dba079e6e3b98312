ipc_lib = static_library('ipc', files('launcher.c', 'worker.c'), dependencies: [loop_dep, protocol_dep])
ipc_dep = declare_dependency(link_with: ipc_lib, dependencies: [loop_dep, protocol_dep])
