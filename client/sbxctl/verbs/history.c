/* sbxctl history: the steps that made a workspace what it is. */
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/pager.h"
#include "client/sbxctl/table.h"
#include "client/sbxctl/verbs.h"

/* A path that could also be a glob is first taken as it is. */
static struct json_object *fetch_steps(struct cli *cli, size_t limit)
{
    cleanup_strv struct strv globs = {0};
    selection_globs(cli, &cli->operands, true, &globs);
    for (size_t left = globs.count;; left--) {
        struct json_object *params = target_params(cli);
        json_set_optional(params, "path", left > 0 ? globs.items[left - 1] : NULL);
        cleanup_json struct json_object *result = cli_call_paged(cli, "workspace.history", params, "steps", limit);
        if (left <= 1 || json_length(json_get(result, "steps")) > 0)
            return TAKE_PTR(result);
    }
}

static void print_steps(struct json_object *steps)
{
    struct table table = {.fit_terminal = true};
    table_begin(&table, "STEP", "WHEN", "RUN", "CHANGES", "COMMAND", NULL);
    JSON_EACH (step, steps) {
        cleanup_free char *text = format_step(step);
        table_add(&table, YELLOW, format_member(step, "step", ""));
        table_add(&table, PLAIN, format_age(json_get_int(step, "at", 0)).text);
        table_add(&table, PLAIN, format_member(step, "run", "-"));
        table_add(&table, PLAIN, format_count(json_get_int(json_get(step, "summary"), "total", 0)).text);
        table_add(&table, json_length(json_get(step, "commands")) > 0 ? PLAIN : DIM, text);
    }
    table_finish(&table);
}

static void history_main(struct cli *cli, char **argv)
{
    int64_t limit = 0;
    OPTIONS_PARSE(cli, argv, OPERANDS(0, 1), TARGET_OPTIONS(cli),
                  OPTION_COUNT('n', "limit", &limit, "How many (default: all)"), PAGER_OPTION(cli));
    const char *path = cli_operand(cli);
    struct json_object *result =
        selection_open(cli) ? fetch_steps(cli, (size_t)limit) : json_new_object_with("workspace", NULL);
    struct json_object *steps = json_get(result, "steps") ?: json_set_array(result, "steps");
    if (path && json_length(steps) == 0 && !selection_is_on_host(cli, path))
        cli_refuse(cli, ERROR_NOT_FOUND,
                   "paths are relative to the current directory; 'sbxctl history' lists all steps",
                   "no step changed anything that matches %s", path);
    cli_conclude(cli, result);

    if (json_length(steps) == 0) {
        print_line(stderr, PLAIN, "No steps.");
        return;
    }
    pager_start(cli);
    print_steps(steps);
}

const struct verb verb_history = {
    .name = "history",
    .usage = "[OPTIONS] [PATH]",
    .summary = "List the workspace's steps, newest first",
    .details = "A step is a run, a file call, a burst of writes in a long run, or an operation such as\n"
               "a revert. With a PATH or a glob, only the steps that changed it are listed.\n"
               "'sbxctl diff --run STEP' shows one, and 'sbxctl revert STEP' takes it back.",
    .main = history_main,
};
