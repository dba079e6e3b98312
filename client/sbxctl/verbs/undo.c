/* sbxctl undo: reverts the last apply. */
#include "client/sbxctl/verbs.h"

static void undo_main(struct cli *cli, char **argv)
{
    bool force = false;
    OPTIONS_PARSE(cli, argv, NO_OPERANDS, TARGET_OPTIONS(cli),
                  OPTION_FLAG('f', "force", &force, "Also overwrite edits made since the apply"));

    struct json_object *params = target_refer(cli);
    json_set_bool(params, "force", force);
    json_set_bool(params, "progress", true);
    struct json_object *result = cli_conclude(cli, cli_call(cli, "workspace.undo", params));
    print_warnings(stderr, result);
    print_line(stdout, PLAIN, "Undid the last apply: %s.", format_summary(json_get(result, "summary")).text);
}

const struct verb verb_undo = {
    .name = "undo",
    .usage = "[OPTIONS]",
    .summary = "Revert the last apply",
    .details = "Reverts the last apply to the source, whichever workspace made it; with -w, that\n"
               "workspace's last. An edit made since is a conflict, and exits with 3.",
    .main = undo_main,
};
