/* sbxctl stop: ends every process of a workspace. */
#include "client/sbxctl/processes.h"
#include "client/sbxctl/verbs.h"

/* The result for a source that has no workspace. */
static struct json_object *result_of_nothing(void)
{
    struct json_object *result = json_new_object_with("workspace", NULL);
    json_set_array(result, "processes");
    json_set_int(result, "processes_omitted", 0);
    return result;
}

static void stop_main(struct cli *cli, char **argv)
{
    OPTIONS_PARSE(cli, argv, NO_OPERANDS, TARGET_OPTIONS(cli));
    struct json_object *result = cli_conclude(
        cli, target_open_optional(cli) ? cli_call(cli, "workspace.stop", target_params(cli)) : result_of_nothing());

    int64_t count = processes_count(result);
    if (count == 0)
        print_line(stdout, PLAIN, "Nothing is alive in workspace %s.", target_label(cli));
    else
        print_line(stdout, PLAIN, "Stopped %s %s in workspace %s.", format_count(count).text,
                   count == 1 ? "process" : "processes", target_label(cli));
}

const struct verb verb_stop = {
    .name = "stop",
    .usage = "[OPTIONS]",
    .summary = "End every process of the workspace",
    .details = "They get SIGTERM, and SIGKILL two seconds later. Files and pending changes stay.\n"
               "'sbxctl status' lists what is alive.",
    .main = stop_main,
};
