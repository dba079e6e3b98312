test(
  'config',
  executable('test-config', 'test_config.c', dependencies: [config_dep, cmocka]),
  args: files('../../../systemd/sandboxd.conf'),
)
