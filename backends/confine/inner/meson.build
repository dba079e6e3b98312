inner_sources = files('inner.c', 'mounts.c', 'outer.c', 'tool.c', 'tree_mounts.c')
