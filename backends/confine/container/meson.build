container_sources = files('container.c', 'kit.c')
