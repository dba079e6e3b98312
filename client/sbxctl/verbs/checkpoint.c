/* sbxctl checkpoint: names the workspace's present state. */
#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/target.h"
#include "client/sbxctl/verbs.h"

static int checkpoint_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    cleanup_strv struct strv name = {0};
    if (!OPTIONS_PARSE(cli, argv, OPERANDS(&name, 0, 1), TARGET_OPTIONS(&target)))
        return cli->exit_code;
    if (target_open_or_default(cli, &target) < 0)
        return cli_fail(cli);

    struct json_object *params = target_params(&target);
    if (name.count > 0)
        json_set_string(params, "checkpoint", name.items[0]);
    cleanup_json struct json_object *result = NULL;
    if (cli_call(cli, "workspace.checkpoint", params, &result) < 0)
        return cli_fail(cli);
    if (cli_print_json(cli, result))
        return EXIT_SUCCESS;
    print_warnings(stderr, result);
    print_line(stdout, PLAIN, "%s", format_member(result, "checkpoint", ""));
    return EXIT_SUCCESS;
}

const struct verb verb_checkpoint = {
    .name = "checkpoint",
    .usage = "[OPTIONS] [NAME]",
    .summary = "Save the state of the workspace, and print its name",
    .details = "'sbxctl status' lists the checkpoints, and 'sbxctl rollback NAME' returns to one.",
    .main = checkpoint_main,
};
