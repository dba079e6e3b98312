foreach name : ['git_paths', 'layer', 'tree']
  test(name, executable('test-' + name, 'test_' + name + '.c', dependencies: [layers_dep, cmocka]), suite: 'layers')
endforeach
