wire_deps = [policy_dep, sys_dep, libmd]
wire_lib = static_library(
  'wire',
  files(
    'attributes.c',
    'backend.c',
    'control.c',
    'credentials.c',
    'evidence.c',
    'file_request.c',
    'forward.c',
    'jobs.c',
    'mask_set.c',
    'message.c',
    'mount_requests.c',
    'plan.c',
    'refusal.c',
    'shell_messages.c',
    'staging.c',
    'view.c',
    'vouchers.c',
  ),
  dependencies: wire_deps,
  implicit_include_directories: false,
)
wire_dep = declare_dependency(link_with: wire_lib, dependencies: wire_deps)
