/* sbxctl log: recent runs, and the check of their audit chain. */
#include "client/sbxctl/outcome.h"
#include "client/sbxctl/table.h"
#include "client/sbxctl/target.h"
#include "client/sbxctl/verbs.h"

#define DEFAULT_RUNS 20

static int verify(struct cli *cli)
{
    cleanup_json struct json_object *result = NULL;
    if (cli_call(cli, "audit.verify", NULL, &result) < 0)
        return cli_fail(cli);
    bool valid = json_get_bool(result, "valid");
    if (cli_print_json(cli, result))
        return valid ? EXIT_SUCCESS : EXIT_FAILURE;

    if (!valid) {
        error_format_kind(&cli->err, ERROR_IO, "the audit chain is broken at %s: %s",
                          format_member(result, "first_invalid", "its end"),
                          format_member(result, "reason", "no reason was given"));
        error_hint(&cli->err, "the database was edited or damaged: trust no audit from there on");
        return cli_fail(cli);
    }
    print_line(stdout, PLAIN, "The audit chain is intact: %s verified.",
               format_counted(json_get_int(result, "checked", 0), "run").text);
    if (json_get_string(result, "head"))
        print_line(stdout, PLAIN, "Head: %s", json_get_string(result, "head"));
    return EXIT_SUCCESS;
}

static void print_runs(struct json_object *runs)
{
    struct table table = {.fit_terminal = true};
    table_begin(&table, "RUN", "STARTED", "RESULT", "TIME", "CHANGES", "COMMAND", NULL);
    for (size_t i = 0; i < json_length(runs); i++) {
        struct json_object *run = json_object_array_get_idx(runs, i);
        cleanup_free char *command = format_command(run);
        table_add(&table, PLAIN, format_member(run, "run", ""));
        table_add(&table, PLAIN, format_age(json_get_int(run, "started_at", 0)).text);
        table_add(&table, outcome_style(run), outcome_phrase(run).text);
        table_add(&table, PLAIN, format_duration(json_get_int(run, "duration_ms", 0)).text);
        table_add(&table, PLAIN, format_count(json_get_int(json_get(run, "summary"), "total", 0)).text);
        table_add(&table, PLAIN, command);
    }
    table_finish(&table);
}

static int set_filter(struct cli *cli, struct target *target, struct json_object *params)
{
    if (!target->workspace && !target->directory && !cli->workspace && !cli->directory)
        return 0;
    return target_refer(cli, target, params);
}

static int log_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    int64_t limit = -1;
    const char *status = NULL;
    bool wants_verify = false;
    if (!OPTIONS_PARSE(
            cli, argv, NO_OPERANDS,
            OPTION_TEXT('C', "directory", "DIR", &target.directory, "Only the runs of this source"),
            OPTION_TEXT('w', "workspace", "NAME|ID", &target.workspace, "Only the runs of this workspace"),
            OPTION_TEXT(0, "status", "STATUS", &status, "Only those that are running, exited, timed_out, ..."),
            OPTION_COUNT('n', "limit", &limit, "How many (default: 20; 0: all)"),
            OPTION_FLAG(0, "verify", &wants_verify, "Check the hash chain of your audits")))
        return cli->exit_code;
    if (wants_verify)
        return verify(cli);

    cleanup_json struct json_object *params = json_new_object();
    cleanup_json struct json_object *result = NULL;
    if (status)
        json_set_string(params, "status", status);
    if (set_filter(cli, &target, params) < 0 || cli_call_paged(cli, "run.list", TAKE_PTR(params), "runs",
                                                               limit < 0 ? DEFAULT_RUNS : (size_t)limit, &result) < 0)
        return cli_fail(cli);
    if (cli_print_json(cli, result))
        return EXIT_SUCCESS;

    if (json_length(json_get(result, "runs")) > 0)
        print_runs(json_get(result, "runs"));
    else
        print_line(stderr, PLAIN, "No runs.");
    if (limit < 0 && json_get(result, "next_cursor"))
        print_hint("there are older runs: -n 0 lists them all");
    return EXIT_SUCCESS;
}

const struct verb verb_log = {
    .name = "log",
    .usage = "[OPTIONS]",
    .summary = "List your runs, newest first",
    .main = log_main,
};
