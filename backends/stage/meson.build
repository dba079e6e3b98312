subdir('copy')
subdir('direct')
subdir('worktree')
stage_deps = [changes_dep, view_dep, mask_index_dep]
stage_lib = static_library(
  'stage',
  files(
    'history.c',
    'intents.c',
    'leftovers.c',
    'live/carry.c',
    'live/catch_up.c',
    'live/events.c',
    'live/herald.c',
    'live/keeper.c',
    'live/notes.c',
    'live/pins.c',
    'live/refresh.c',
    'live/restless.c',
    'live/rollback.c',
    'live/settle.c',
    'live/show.c',
    'live/suspects.c',
    'live/versions.c',
    'live/watches.c',
    'live/writes.c',
    'loose.c',
    'mode.c',
    'session.c',
    'session_file.c',
    'session_report.c',
    'snapshot.c',
    'source.c',
    'stage.c',
    'state.c',
    'store.c',
  ),
  copy_sources + direct_sources + worktree_sources,
  dependencies: stage_deps,
)
stage_dep = declare_dependency(link_with: stage_lib, dependencies: stage_deps)
