file_call_sources = files()
