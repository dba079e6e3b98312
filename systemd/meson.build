# Everything goes under the prefix, where systemd looks for /usr and /usr/local alike.
unit_paths = {'bindir': get_option('prefix') / get_option('bindir')}

configure_file(
  input: 'sandboxd.service.in',
  output: 'sandboxd.service',
  configuration: unit_paths,
  install_dir: 'lib/systemd/system',
)
install_data('sandboxd.socket', install_dir: 'lib/systemd/system')
install_data('sandboxd.sysusers', rename: 'sandboxd.conf', install_dir: 'lib/sysusers.d')
subdir('user')
install_data('sandboxd.conf', install_dir: get_option('datadir') / 'doc/sandboxd')

# Not in /etc/apparmor.d, where it would break AppArmor 3. The package links it there if the parser takes it.
configure_file(
  input: 'sandboxd.apparmor.in',
  output: 'sandboxd.apparmor',
  configuration: {'launcher': get_option('prefix') / helper_dir / 'sandboxd-launcher'},
  install_dir: get_option('datadir') / 'sandboxd',
)
