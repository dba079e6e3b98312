test('choice', executable('test-choice', 'test_choice.c', dependencies: [confine_spec_dep, cmocka]), suite: 'backends')
