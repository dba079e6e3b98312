file_call_sources = files('content.c', 'entries.c', 'file_call.c')

# The part that the daemon links too.
file_request_dep = declare_dependency(
  link_with: static_library('file_request', 'request.c', dependencies: base_dep),
  dependencies: base_dep,
)
confine_extra_deps += file_request_dep
