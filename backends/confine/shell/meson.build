shell_sources = files()
