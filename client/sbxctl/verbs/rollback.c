/* sbxctl rollback: returns the workspace to a checkpoint. */
#include "client/sbxctl/verbs.h"

static void rollback_main(struct cli *cli, char **argv)
{
    OPTIONS_PARSE(cli, argv, OPERANDS(1, 1), TARGET_OPTIONS(cli));
    target_open(cli);

    struct json_object *params = target_params(cli);
    json_set_string(params, "checkpoint", cli_operand(cli));
    cli_conclude(cli, cli_call(cli, "workspace.rollback", params));
    print_line(stdout, PLAIN, "Workspace %s is back at checkpoint %s.", target_label(cli), cli_operand(cli));
}

const struct verb verb_rollback = {
    .name = "rollback",
    .usage = "[OPTIONS] NAME",
    .summary = "Return the workspace to a checkpoint",
    .details = "Changes made since the checkpoint are dropped. The source is not touched.",
    .main = rollback_main,
};
