landlock_sources = files(
  'attempts.c',
  'broker.c',
  'calls.c',
  'home.c',
  'landlock.c',
  'metadata_calls.c',
  'process_calls.c',
  'proxy_door.c',
  'rules.c',
  'shm_calls.c',
  'socket_calls.c',
)
