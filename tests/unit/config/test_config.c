/* sandboxd.conf: the values it gives, the forms in which people save it, and the mistakes it names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>

#include "daemon/server/config/config.h"
#include "daemon/server/config/ini_file.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"
#include "protocol/wire/plan.h"

#define cleanup_config CLEANUP(config_free)

static const char *example_path;

static int load_bytes(const char *text, size_t size, struct config *ret, struct error *err)
{
    cleanup_buffer struct buffer file = {0};
    buffer_append(&file, text, size);
    return config_parse(&file, ret, err);
}

static struct config load(const char *text)
{
    struct config config = {0};
    struct error err;
    if (load_bytes(text, strlen(text), &config, &err) < 0)
        fail_msg("%s", err.message);
    return config;
}

static void assert_mistake(const char *text, size_t size, const char *expected)
{
    struct config config = {.total_runs = -7};
    struct error err = {0};
    assert_true(load_bytes(text, size, &config, &err) < 0);
    assert_int_equal(config.total_runs, -7);
    if (!strstr(err.message, expected))
        fail_msg("'%s' lacks '%s'", err.message, expected);
}

static void test_values_are_read_in_their_units(void **state)
{
    (void)state;
    cleanup_config struct config config = load("[daemon]\nescalation = No\nstop_drain = 1m30s\nbackends = native\n"
                                               "backends = bwrap\nsource_roots = /no-such//a/, \"/no-such/b c\" /\n"
                                               "[quota]\nruns = 010\ndisk = 1.5 GiB\n[retention]\nundo = 2d\n");
    assert_false(config.escalation);
    assert_int_equal(config.stop_drain_ms, 90000);
    assert_int_equal(config.allowed_backends, 1U << BACKEND_NATIVE | 1U << BACKEND_BWRAP);
    cleanup_free char *roots = strv_join(&config.source_roots, "|");
    assert_string_equal(roots, "/no-such/a|/no-such/b c|/");
    assert_int_equal(config.quota.runs, 10);
    assert_int_equal(config.quota.disk_bytes, 1610612736);
    assert_int_equal(config.retention.undo_ms, 172800000);
    assert_int_equal(config.retention.pending_workspaces_ms, 0);
    assert_null(config.ceiling);
}

static void test_editors_habits_change_nothing(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "\xef\xbb\xbf[quota]\r\nruns = 3\r\nworkspaces = 4\r\n",
        "[quota]\nruns=3\nworkspaces: 4",
        "  [quota] ; each user\n\n\truns\t=\t3  \n    workspaces = 4\n",
        "# caf\xe9\n[quota]\nruns = 3 # few\n[daemon]\n[quota]\nworkspaces = 4 ; fewer\n",
    };
    for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
        cleanup_config struct config config = load(forms[i]);
        assert_int_equal(config.quota.runs, 3);
        assert_int_equal(config.quota.workspaces, 4);
    }
}

static void test_the_ceiling_becomes_a_policy(void **state)
{
    (void)state;
    cleanup_config struct config config =
        load("[ceiling]\npreset = strict\nnetwork.mode = allowlist\nnetwork.allow = a.example, *.b.example:443\n"
             "network.publish = 80\nunmask =\nmasks.empty = *.key\nlimits.cpu_ms = 500\nlimits.memory_bytes = 1K\n");
    cleanup_buffer struct buffer text = {0};
    json_write(&text, config.ceiling);
    assert_string_equal(text.data, "{\"preset\":\"strict\",\"network\":{\"mode\":\"allowlist\",\"allow\":"
                                   "[\"a.example\",\"*.b.example:443\"],\"publish\":[80]},\"unmask\":[],"
                                   "\"masks\":[{\"pattern\":\"*.key\",\"mode\":\"empty\"}],"
                                   "\"limits\":{\"cpu_ms\":500,\"memory_bytes\":1024}}");
}

static void test_a_mistake_names_its_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"runs = 1\n", "line 1: 'runs' stands before any [section]"},
        {"\n[qouta]\n", "line 2: 'qouta' is not a section"},
        {"[quota\n", "line 1: the section's name lacks"},
        {"[quota] runs = 1\n", "line 1: a section's name must stand alone"},
        {"[quota]\nrusn = 1\n", "line 2: unknown key 'rusn' in [quota], which has connections, runs"},
        {"[quota]\nruns = 1\n  2\nrusn = 1\n", "line 3: expected 'key = value'"},
        {"[quota]\nruns = 1\nruns = 2\n", "line 3: runs: it is set twice"},
        {"[quota]\nruns = -1\n", "line 2: runs: '-1' is not a whole number"},
        {"[quota]\nruns = 1,000\n", "line 2: runs: '1,000' is not"},
        {"[quota]\nruns =\n", "line 2: runs: '' is not"},
        {"[quota]\nruns = 0\n", "line 2: runs: the value must be at least 1"},
        {"[quota]\nruns = 99999999999999999999\n", "line 2: runs: the value is too large"},
        {"[quota]\ndisk = 1,5G\n", "line 2: disk: '1,5G' is not a size"},
        {"[quota]\ndisk = \x1b[2J\n", "'\\x1b[2J' is not a size"},
        {"[daemon]\nescalation = maybe\n", "line 2: escalation: 'maybe' is not yes or no"},
        {"[daemon]\nbackends = native, docker\n", "line 2: backends: 'docker' is not one of"},
        {"[daemon]\nsource_roots =\n", "line 2: source_roots: the list is empty"},
        {"[daemon]\nsource_roots = /srv/my projects\n", "line 2: source_roots: 'projects' is not an absolute"},
        {"[daemon]\nsource_roots = \"/srv\n", "line 2: source_roots: a quote is not closed"},
        {"[ceiling]\npreset = agent\nnetwork.mode = open\n", "line 3: network.mode: "},
        {"[ceiling]\nnetwork.publish = 70000\n", "line 2: network.publish: "},
        {"[ceiling]\ncommands.allow =\n", "line 2: commands.allow: the list is empty"},
        {"# settings\r[quota]\rruns = 1\r", "line 1: lines must end with LF or CRLF"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_mistake(cases[i][0], strlen(cases[i][0]), cases[i][1]);
    assert_mistake("\xff\xfe[\0q\0", 6, "line 1: the line holds a NUL");
}

static void test_a_long_line_is_read_whole_or_refused(void **state)
{
    (void)state;
    int longest = INI_LINE_BYTES - (int)strlen("source_roots = /");
    cleanup_free char *fits = xasprintf("[daemon]\r\nsource_roots = /%0*d\r\n", longest, 0);
    cleanup_config struct config config = load(fits);
    assert_int_equal(strlen(config.source_roots.items[0]), longest + 1);

    cleanup_free char *too_long = xasprintf("[daemon]\nsource_roots = /%0*d\n", longest + 1, 0);
    assert_mistake(too_long, strlen(too_long), "line 2: the line is longer than 4096 bytes");
}

static void test_the_example_file_shows_the_real_defaults(void **state)
{
    (void)state;
    cleanup_buffer struct buffer file = {0};
    assert_int_equal(read_file_at(AT_FDCWD, example_path, LIMIT_CONFIG_BYTES, &file), 0);
    for (size_t i = 1; i < file.size; i++)
        if (file.data[i - 1] == '\n' && file.data[i] == '#' && file.data[i + 1] != ' ')
            file.data[i] = ' ';

    cleanup_config struct config shown = load(buffer_string(&file));
    cleanup_config struct config real = load("");
    assert_non_null(shown.ceiling);
    assert_int_equal(shown.escalation, real.escalation);
    assert_int_equal(shown.approval_timeout_ms, real.approval_timeout_ms);
    assert_int_equal(shown.shell_idle_ms, real.shell_idle_ms);
    assert_int_equal(shown.mount_idle_ms, real.mount_idle_ms);
    assert_int_equal(shown.stop_drain_ms, real.stop_drain_ms);
    assert_int_equal(shown.total_runs, real.total_runs);
    assert_int_equal(shown.disk_reserve_bytes, real.disk_reserve_bytes);
    assert_memory_equal(&shown.quota, &real.quota, sizeof(real.quota));
    assert_memory_equal(&shown.retention, &real.retention, sizeof(real.retention));
}

int main(int argc, char **argv)
{
    example_path = argv[argc - 1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_values_are_read_in_their_units),
        cmocka_unit_test(test_editors_habits_change_nothing),
        cmocka_unit_test(test_the_ceiling_becomes_a_policy),
        cmocka_unit_test(test_a_mistake_names_its_line),
        cmocka_unit_test(test_a_long_line_is_read_whole_or_refused),
        cmocka_unit_test(test_the_example_file_shows_the_real_defaults),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
