/* sbxctl log: recent runs, and the check of their audit chain. */
#include "client/sbxctl/outcome.h"
#include "client/sbxctl/table.h"
#include "client/sbxctl/verbs.h"

#define DEFAULT_RUNS 20

static void verify(struct cli *cli)
{
    struct json_object *result = cli_call(cli, "audit.verify", NULL);
    bool valid = json_get_bool(result, "valid");
    cli->exit_code = valid ? EXIT_SUCCESS : EXIT_FAILURE;
    cli_conclude(cli, result);

    if (!valid)
        cli_refuse(cli, ERROR_IO, "the database was edited or damaged: trust no audit from there on",
                   "the audit chain is broken at %s: %s", format_member(result, "first_invalid", "its end"),
                   format_member(result, "reason", "no reason was given"));
    print_line(stdout, PLAIN, "The audit chain is intact: %s verified.",
               format_counted(json_get_int(result, "checked", 0), "run").text);
    if (json_get_string(result, "head"))
        print_line(stdout, PLAIN, "Head: %s", json_get_string(result, "head"));
}

static void print_runs(struct json_object *runs)
{
    struct table table = {.fit_terminal = true};
    table_begin(&table, "RUN", "STARTED", "RESULT", "TIME", "CHANGES", "COMMAND", NULL);
    JSON_EACH (run, runs) {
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

static void log_main(struct cli *cli, char **argv)
{
    int64_t limit = -1;
    const char *status = NULL;
    bool wants_verify = false;
    OPTIONS_PARSE(cli, argv, NO_OPERANDS,
                  OPTION_TEXT('C', "directory", "DIR", &cli->target.directory, "Only the runs of this source"),
                  OPTION_TEXT('w', "workspace", "NAME|ID", &cli->target.workspace, "Only the runs of this workspace"),
                  OPTION_TEXT(0, "status", "STATUS", &status, "Only those that are running, exited, timed_out, ..."),
                  OPTION_COUNT('n', "limit", &limit, "How many (default: 20; 0: all)"),
                  OPTION_FLAG(0, "verify", &wants_verify, "Check the hash chain of your audits"));
    if (wants_verify) {
        verify(cli);
        return;
    }

    struct json_object *params = cli->target.workspace || cli->target.directory ? target_refer(cli) : json_new_object();
    json_set_optional(params, "status", status);
    struct json_object *result =
        cli_conclude(cli, cli_call_paged(cli, "run.list", params, "runs", limit < 0 ? DEFAULT_RUNS : (size_t)limit));

    if (json_length(json_get(result, "runs")) > 0)
        print_runs(json_get(result, "runs"));
    else
        print_line(stderr, PLAIN, "No runs.");
    if (limit < 0 && json_get(result, "next_cursor"))
        print_hint("there are older runs: -n 0 lists them all");
}

const struct verb verb_log = {
    .name = "log",
    .usage = "[OPTIONS]",
    .summary = "List your runs, newest first",
    .main = log_main,
};
