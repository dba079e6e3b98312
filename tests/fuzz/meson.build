# Built only by ./dev fuzz, with clang.
foreach target, dependencies : {
  'command': [policy_json_dep],
  'config': [config_dep],
  'glob': [policy_dep],
  'index': [mask_set_dep],
  'launcher': [confine_spec_dep],
  'proxy': [proxy_dep],
  'request': [policy_json_dep],
  'secrets': [mask_index_dep],
}
  executable(
    'fuzz-' + target,
    'fuzz_@0@.c'.format(target),
    dependencies: dependencies,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
