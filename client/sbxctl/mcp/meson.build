mcp_sources = files('mcp.c')
