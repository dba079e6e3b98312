mcp_sources = files(
  'peer.c',
  'denials.c',
  'excerpt.c',
  'server.c',
  'context.c',
  'tool_files.c',
  'tool_history.c',
  'tool_review.c',
  'tool_run.c',
  'tools.c',
)
