foreach name, dependencies : {
  'address': [proxy_dep],
  'command': [policy_json_dep],
  'compare': [server_dep],
  'glob': [policy_dep],
  'http': [proxy_dep],
  'mask_set': [masks_dep],
}
  test(name, executable('test-' + name, 'test_' + name + '.c', dependencies: [dependencies, cmocka]), suite: 'policy')
endforeach
