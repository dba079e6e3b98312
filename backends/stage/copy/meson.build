copy_sources = files(
  'copy.c',
  'entry_copy.c',
  'fast_linux.c',
  'file_copy.c',
  'manifest.c',
  'remask.c',
  'tree_copy.c',
  'twin_trees.c',
)
