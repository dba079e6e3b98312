/* sbxctl gc: removes what retention no longer keeps. */
#include "client/sbxctl/verbs.h"

static void gc_main(struct cli *cli, char **argv)
{
    bool all = false;
    OPTIONS_PARSE(cli, argv, NO_OPERANDS, OPTION_FLAG('a', "all", &all, "Whatever their age; undo is lost"));

    struct json_object *params = json_new_object();
    json_set_bool(params, "all", all);
    struct json_object *result = cli_conclude(cli, cli_call(cli, "daemon.gc", params));
    print_line(stdout, PLAIN, "Removed %s, %s, %s and %s.", format_counted(json_get_int(result, "runs", 0), "run").text,
               format_counted(json_get_int(result, "workspaces", 0), "workspace").text,
               format_counted(json_get_int(result, "layers", 0), "layer").text,
               format_counted(json_get_int(result, "undo", 0), "undo record").text);
}

const struct verb verb_gc = {
    .name = "gc",
    .usage = "[OPTIONS]",
    .summary = "Remove old runs, undo data and empty workspaces",
    .details = "Pending changes are never removed.",
    .main = gc_main,
};
