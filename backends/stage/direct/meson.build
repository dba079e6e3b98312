direct_sources = files('direct.c')
