test(
  'config',
  executable('test-config', 'test_config.c', dependencies: [server_dep, cmocka]),
  args: files('../../../systemd/sandboxd.conf'),
)
