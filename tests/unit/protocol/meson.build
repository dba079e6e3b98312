test('protocol', executable('test-protocol', 'test_protocol.c', dependencies: [protocol_dep, cmocka]))
test('message', executable('test-message', 'test_message.c', dependencies: [wire_dep, cmocka]))
test('jobs', executable('test-jobs', 'test_jobs.c', dependencies: [wire_dep, cmocka]), suite: 'protocol')
