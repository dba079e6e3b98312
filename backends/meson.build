# Blocking code: no libuv, JSON or SQL.
subdir('shell')
subdir('git')
subdir('masks')
subdir('view')
subdir('confine')
subdir('layers')
subdir('modes')
subdir('stage')
