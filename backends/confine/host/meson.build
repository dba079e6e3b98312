host_sources = files()
