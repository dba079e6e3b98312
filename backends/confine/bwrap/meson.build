bwrap_sources = files('bwrap.c', 'home.c', 'session.c')
