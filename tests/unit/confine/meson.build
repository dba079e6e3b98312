test('audit', executable('test-audit', 'test_audit.c', dependencies: [confine_dep, cmocka]))
test('plan', executable('test-plan', 'test_plan.c', dependencies: [confine_dep, cmocka]))
