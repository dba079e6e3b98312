test('choice', executable('test-choice', 'test_choice.c', dependencies: [confine_dep, cmocka]), suite: 'backends')
