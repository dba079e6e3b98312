bwrap_sources = files()
