/* sbxctl ls: the user's workspaces. */
#include "client/sbxctl/table.h"
#include "client/sbxctl/verbs.h"

static void add_state(struct table *table, struct json_object *workspace)
{
    if (json_string_is(workspace, "state", "lost"))
        table_add(table, RED, "lost");
    else if (json_length(json_get(workspace, "live_runs")) > 0)
        table_add(table, CYAN, "running");
    else if (json_get_bool(workspace, "pending"))
        table_add(table, YELLOW, "pending");
    else
        table_add(table, PLAIN, "clean");
}

static void print_workspaces(struct json_object *workspaces)
{
    struct table table = {0};
    table_begin(&table, "ID", "NAME", "STATE", "BACKEND", "MODE", "USED", "SOURCE", NULL);
    JSON_EACH (workspace, workspaces) {
        cleanup_free char *source = json_get_path(workspace, "source");
        table_add(&table, PLAIN, format_member(workspace, "workspace", ""));
        table_add(&table, BOLD, format_member(workspace, "name", "-"));
        add_state(&table, workspace);
        table_add(&table, PLAIN, format_member(workspace, "backend", ""));
        table_add(&table, PLAIN, format_member(workspace, "mode", ""));
        table_add(&table, PLAIN, format_age(json_get_int(workspace, "used_at", 0)).text);
        table_add(&table, PLAIN, source ? source : "");
    }
    table_finish(&table);
}

static void ls_main(struct cli *cli, char **argv)
{
    OPTIONS_PARSE(cli, argv, NO_OPERANDS,
                  OPTION_TEXT('C', "directory", "DIR", &cli->target.directory, "Only the workspaces of this source"));
    if (cli->target.directory)
        target_locate(cli);

    struct json_object *params = json_new_object();
    json_set_optional(params, "source", cli->target.source);
    struct json_object *result = cli_conclude(cli, cli_call_paged(cli, "workspace.list", params, "workspaces", 0));
    if (json_length(json_get(result, "workspaces")) > 0)
        print_workspaces(json_get(result, "workspaces"));
    else
        print_line(stderr, PLAIN, "No workspaces.");
}

const struct verb verb_ls = {
    .name = "ls",
    .usage = "[OPTIONS]",
    .summary = "List your workspaces",
    .main = ls_main,
};
