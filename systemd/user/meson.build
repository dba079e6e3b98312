configure_file(
  input: 'sandboxd.service.in',
  output: 'sandboxd.service',
  configuration: unit_paths,
  install_dir: 'lib/systemd/user',
)
install_data('sandboxd.socket', install_dir: 'lib/systemd/user')
