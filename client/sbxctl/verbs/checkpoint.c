/* sbxctl checkpoint: names the workspace's present state. */
#include "client/sbxctl/verbs.h"

static void checkpoint_main(struct cli *cli, char **argv)
{
    OPTIONS_PARSE(cli, argv, OPERANDS(0, 1), TARGET_OPTIONS(cli));
    target_open_or_default(cli);

    struct json_object *params = target_params(cli);
    json_set_optional(params, "checkpoint", cli_operand(cli));
    struct json_object *result = cli_conclude(cli, cli_call(cli, "workspace.checkpoint", params));
    print_warnings(stderr, result);
    print_line(stdout, PLAIN, "%s", format_member(result, "checkpoint", ""));
}

const struct verb verb_checkpoint = {
    .name = "checkpoint",
    .usage = "[OPTIONS] [NAME]",
    .summary = "Save the state of the workspace, and print its name",
    .details = "'sbxctl status' lists the checkpoints, and 'sbxctl rollback NAME' returns to one.",
    .main = checkpoint_main,
};
