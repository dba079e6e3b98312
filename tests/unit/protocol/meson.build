test('protocol', executable('test-protocol', 'test_protocol.c', dependencies: [protocol_dep, cmocka]))
