#include "protocol/base/alloc.h"
#include "protocol/policy/command.h"
#include "tests/unit/policy/unit.h"

static void assert_split(const char *text, const char *joined)
{
    cleanup_strv struct strv words = {0};
    assert_int_equal(command_split(text, &words, NULL), 0);
    cleanup_free char *found = strv_join(&words, "|");
    assert_string_equal(found, joined);
}

TEST(strings_split_by_posix_quoting)
{
    assert_split(" a\t'b c'\"d\"\n'' e\\ f ", "a|b cd||e f");
    assert_split("\"a\\\"\\$\\n\" 'a\\'", "a\"$\\n|a\\");
    assert_split("a \\\n b\\\nc", "a|bc");
    assert_split("echo $HOME; * >x", "echo|$HOME;|*|>x");
    STRV_EACH (text, &LIST("a 'b", "a \"b\\\"", "", " \n")) {
        cleanup_strv struct strv words = {0};
        assert_int_equal(command_split(text, &words, NULL), -EINVAL);
    }
}

static void assert_scripts(const struct policy *policy, bool expected, struct strv scripts)
{
    STRV_EACH (script, &scripts)
        if (command_is_allowed(policy, NULL, script, &(struct command_denial){0}) != expected)
            fail_msg("%s: %s", expected ? "refused" : "allowed", script);
}

TEST(an_allow_list_takes_one_simple_command)
{
    struct policy policy = {.commands_allow = LIST("git", "python3*", "./build.sh")};
    assert_scripts(&policy, true,
                   LIST("git log", "\n git log;\n", "A=1 'git' commit -m 'a; $(b)'", "/usr/bin/git",
                        "git >out 2>&1 <in", "git add *.c $X \"${Y}\" # a; b", "python3.11 -V", "./build.sh", ""));
    assert_scripts(&policy, false,
                   LIST("rm x", "./git", "gitk", "git; rm x", "git\nrm x", "git | rm", "git && rm", "git & rm",
                        "git &>x rm", "git $(rm)", "git \"`rm`\"", "git <(rm)", "git $\\\n(rm)", "A=$(rm) git",
                        "git # a\nrm", "git 'open", "git $'\\'' ;rm #'", "git \"${a:-\"'\"}\";rm #'"));
}

TEST(a_deny_list_sees_through_quotes_paths_and_prefixes)
{
    struct policy policy = {.commands_deny = LIST("rm")};
    assert_scripts(&policy, true, LIST("echo rm", "rmdir x", "[ -f x ]"));
    assert_scripts(&policy, false,
                   LIST("rm x", "r''m", "\\rm", "../bin/rm", "A=1 rm", ">log rm", "2>&1 rm", "exec rm", "command -p rm",
                        "time rm", "eval rm", "! rm", "$X", "r[m]", "{rm,x}", "(rm)"));

    struct command_denial denial;
    assert_false(command_is_allowed(&policy, &LIST("/bin/rm", "x"), NULL, &denial));
    assert_string_equal(denial.program, "/bin/rm");
    assert_string_equal(denial.allow, "--allow-command /bin/rm");
}

TEST(with_no_list_anything_goes)
{
    assert_scripts(&(struct policy){0}, true, LIST("a | b && $(c)"));
}

static void assert_environment(const struct policy *policy, struct strv inherited, struct strv explicit,
                               const char *expected)
{
    cleanup_strv struct strv env = {0};
    environment_build(policy, "/src", &inherited, &explicit, &env);
    strv_sort_unique(&env);
    cleanup_free char *joined = strv_join(&env, " ");
    assert_string_equal(joined, expected);
}

TEST(secrets_are_dropped_even_under_an_allowed_prefix)
{
    assert_environment(&(struct policy){0},
                       LIST("PATH=/p", "CC=cc", "GIT_AUTHOR_NAME=n", "UV_INDEX=http://i/a@b", "GITHUB_TOKEN=s",
                            "SSH_AUTH_SOCK=s", "UV_PUBLISH_TOKEN=s", "PIP_INDEX_URL=https://u:s@i/", "CONDA_API_KEY=s",
                            "LC_PASSWORD=s", "LD_PRELOAD=s", "BASH_ENV=s", "OTHER=s", "http_proxy=p", "TMPDIR=/t"),
                       (struct strv){0},
                       "CC=cc GIT_AUTHOR_NAME=n LANG=C.UTF-8 LC_MESSAGES=C PATH=/p UV_INDEX=http://i/a@b");
}

TEST(the_policy_widens_and_narrows_the_list)
{
    struct strv inherited = LIST("PATH=/p", "LANG=C", "CC=cc", "MY_TOKEN=t", "no_proxy=n", "http_proxy=http://u:s@p");
    struct strv none = {0};
    assert_environment(&(struct policy){.preset = PRESET_STRICT}, inherited, none, "LANG=C LC_MESSAGES=C PATH=/p");
    assert_environment(&(struct policy){.env_allow = LIST("MY_*", "*_proxy")}, inherited, none,
                       "CC=cc LANG=C LC_MESSAGES=C MY_TOKEN=t PATH=/p");
    assert_environment(&(struct policy){.network = NETWORK_HOST}, inherited, none,
                       "CC=cc LANG=C LC_MESSAGES=C PATH=/p no_proxy=n");
}

TEST(messages_are_english_and_the_character_set_stays)
{
    struct strv inherited = LIST("PATH=/p", "LANG=C", "LC_ALL=de_DE.UTF-8", "LANGUAGE=de", "LC_MESSAGES=fr_FR");
    assert_environment(&(struct policy){0}, inherited, (struct strv){0},
                       "LANG=de_DE.UTF-8 LC_CTYPE=de_DE.UTF-8 LC_MESSAGES=C PATH=/p");
    assert_environment(&(struct policy){0}, LIST("PATH=/p"), LIST("LC_MESSAGES=fr_FR", "LC_ALL=x", "A_TOKEN=t"),
                       "A_TOKEN=t LANG=C.UTF-8 LC_ALL=x LC_MESSAGES=fr_FR PATH=/p");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_split_by_posix_quoting),
        cmocka_unit_test(an_allow_list_takes_one_simple_command),
        cmocka_unit_test(a_deny_list_sees_through_quotes_paths_and_prefixes),
        cmocka_unit_test(with_no_list_anything_goes),
        cmocka_unit_test(secrets_are_dropped_even_under_an_allowed_prefix),
        cmocka_unit_test(the_policy_widens_and_narrows_the_list),
        cmocka_unit_test(messages_are_english_and_the_character_set_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
