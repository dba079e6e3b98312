test('loop', executable('test-loop', 'test_loop.c', dependencies: [server_dep, cmocka]))
