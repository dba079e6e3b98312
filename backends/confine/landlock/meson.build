landlock_sources = files()
