#include "backends/git/paths.h"
#include "tests/unit/policy/unit.h"

TEST(only_a_whole_component_is_a_git_directory)
{
    assert_string_equal(git_inner_path("a.git/.github/.git/HEAD"), "HEAD");
    assert_string_equal(git_inner_path("sub/.git"), "");
    assert_null(git_inner_path("a.git/.gitignore"));
}

TEST(a_branch_is_no_index_and_no_object_whatever_its_name)
{
    assert_true(git_is_index("index") && git_is_index("modules/m/index"));
    assert_false(git_is_index("refs/heads/index") || git_is_index(NULL));
    assert_true(git_is_object("objects/ab/cd") && git_is_object("modules/a/b/objects/pack/p.pack"));
    assert_false(git_is_object("modules/m/refs/heads/objects/x") || git_is_object("objects/info/alternates"));
    assert_false(git_is_object("objects/pack/multi-pack-index") || git_is_object("lfs/objects/ab") ||
                 git_is_object(NULL));
    assert_true(git_is_state("modules/m/refs/heads/x") && git_is_state("worktrees/w/HEAD"));
    assert_false(git_is_state("hooks/refs") || git_is_state(NULL));
}

TEST(hooks_and_configuration_run_commands_in_any_case_and_any_submodule)
{
    assert_true(git_can_run_commands("Hooks/pre-commit") && git_can_run_commands("modules/a/b/config"));
    assert_false(git_can_run_commands("hooks/pre-commit.sample") || git_can_run_commands("refs/heads/config"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_whole_component_is_a_git_directory),
        cmocka_unit_test(a_branch_is_no_index_and_no_object_whatever_its_name),
        cmocka_unit_test(hooks_and_configuration_run_commands_in_any_case_and_any_submodule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
