# Built only by ./dev fuzz, with clang.
foreach target, dependencies : {
  'command': [policy_json_dep],
  'config': [server_dep],
  'git': [git_dep],
  'glob': [policy_dep],
  'index': [masks_dep],
  'launcher': [confine_dep],
  'proxy': [proxy_dep],
  'request': [policy_json_dep],
  'secrets': [masks_dep],
  'terminal': [terminal_filter_dep],
}
  executable(
    'fuzz-' + target,
    'fuzz_@0@.c'.format(target),
    dependencies: dependencies,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
