# Blocking code: no libuv, JSON or SQL.
subdir('sys')
subdir('policy')
subdir('stage/masks')
subdir('stage/view')
subdir('net')
subdir('confine')
subdir('changes')
subdir('stage')
