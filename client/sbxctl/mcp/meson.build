mcp_sources = files(
  'channel.c',
  'excerpt.c',
  'mcp.c',
  'server.c',
  'session.c',
  'tool_files.c',
  'tool_review.c',
  'tool_run.c',
  'tools.c',
)
