shell_sources = files('channel.c', 'interrupt.c', 'members.c', 'relay.c', 'shell.c', 'streams.c')

# The part that the daemon links too.
shell_protocol_dep = declare_dependency(
  link_with: static_library('shell_protocol', 'protocol.c', 'script.c', 'state.c', dependencies: confine_spec_dep),
  dependencies: confine_spec_dep,
)
confine_extra_deps += shell_protocol_dep
