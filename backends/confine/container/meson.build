container_sources = files()
