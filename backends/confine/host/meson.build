host_sources = files('hidden_paths.c', 'host.c', 'in_place.c')
