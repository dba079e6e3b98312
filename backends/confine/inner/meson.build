inner_sources = files('inner.c', 'mounts.c', 'outer.c', 'terminal_relay.c', 'tool.c', 'tree_mounts.c')
