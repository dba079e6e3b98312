/* tests/e2e/test_masks.py compares globs with git's own matcher; this has what git cannot be asked. */

#include "protocol/base/alloc.h"
#include "protocol/policy/glob.h"
#include "tests/unit/policy/unit.h"

static bool matches(struct strv patterns, const char *path, bool is_directory)
{
    cleanup_glob_list struct glob_list *list = NULL;
    assert_int_equal(glob_list_new(&patterns, &list, NULL), 0);
    return glob_list_matches(list, path, is_directory);
}

TEST(patterns_follow_gitignore)
{
    static const struct {
        char *pattern;
        const char *path;
        bool expected;
    } cases[] = {
        {"*.c", "a/b/x.c", true},
        {"*.c", "x.cc", false},
        {"/x", "a/x", false},
        {"a/x", "b/a/x", false},
        {"a/*", "a/b/c", true},
        {"a/*.c", "a/b/x.c", false},
        {"a/**/x", "a/x", true},
        {"a/**/x", "a/b/c/x", true},
        {"**/a/b", "a/a/b", true},
        {"a/**", "a", false},
        {"a/**", "a/b", true},
        {"build/", "build", false},
        {"build/", "a/build/x", true},
        {"ab*ba", "aba", false},
        {"[a-c]?", "bz", true},
        {"[!a]", "a", false},
        {"[[:digit:]]", "7", true},
        {"\\*", "*", true},
        {"\\*", "x", false},
        {"\\!x", "!x", true},
        {"x ", "x", true},
        {"x\\ ", "x ", true},
        {"./x", "x", true},
        {"./x", "a/x", false},
        {".", "a/x", true},
        {"#x#", "#x#", true},
        {"?", "\xff", true},
        {"*", ".hidden", true},
        {"\\[x", "[x", true},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (matches(LIST(cases[i].pattern), cases[i].path, false) != cases[i].expected)
            fail_msg("%s against %s", cases[i].pattern, cases[i].path);
}

TEST(the_last_match_wins_but_not_beneath_a_matched_directory)
{
    assert_false(matches(LIST("*.c", "!x*"), "x.c", false));
    assert_true(matches(LIST("!x*", "*.c"), "x.c", false));
    assert_true(matches(LIST("a", "!a/x"), "a/x", false));
    assert_false(matches(LIST("a/*", "!a/x"), "a/x", false));
}

TEST(malformed_patterns_are_named)
{
    char *patterns[] = {"", "!", "a[b", "a\\", "../a", "[]"};
    for (size_t i = 0; i < ARRAY_SIZE(patterns); i++) {
        struct error err = {0};
        struct glob_list *list = NULL;
        assert_true(glob_list_new(&LIST("fine", patterns[i]), &list, &err) < 0);
        cleanup_free char *quoted = xasprintf("\"%s\"", patterns[i]);
        assert_true(string_starts_with(err.message, quoted));
        assert_int_equal(err.kind, ERROR_INVALID_PARAMS);
    }
}

/* A matcher that backtracks over every star would not finish. */
TEST(many_stars_take_no_exponential_time)
{
    cleanup_buffer struct buffer in_name = {0};
    cleanup_buffer struct buffer in_path = {0};
    cleanup_buffer struct buffer name = {0};
    cleanup_buffer struct buffer path = {0};
    for (int i = 0; i < 60; i++) {
        buffer_append_string(&in_name, "*a");
        buffer_append_string(&in_path, "**/a/");
        buffer_append_string(&name, "aaaa");
        buffer_append_string(&path, "a/a/a/");
    }
    buffer_append_string(&in_name, "*b*");
    buffer_append_string(&in_path, "b/**/x");
    buffer_append_string(&path, "x");
    assert_false(matches(LIST(in_name.data), name.data, false));
    assert_false(matches(LIST(in_path.data), path.data, false));
}

TEST(a_walk_can_skip_what_no_pattern_reaches)
{
    cleanup_glob_list struct glob_list *list = NULL;
    assert_int_equal(glob_list_new(&LIST("a/*/x", "b/**/y"), &list, NULL), 0);
    assert_true(glob_list_reaches_beneath(list, ""));
    assert_true(glob_list_reaches_beneath(list, "a/any"));
    assert_true(glob_list_reaches_beneath(list, "b/c/d"));
    assert_false(glob_list_reaches_beneath(list, "a/any/x"));
    assert_false(glob_list_reaches_beneath(list, "c"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_follow_gitignore),
        cmocka_unit_test(the_last_match_wins_but_not_beneath_a_matched_directory),
        cmocka_unit_test(malformed_patterns_are_named),
        cmocka_unit_test(many_stars_take_no_exponential_time),
        cmocka_unit_test(a_walk_can_skip_what_no_pattern_reaches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
