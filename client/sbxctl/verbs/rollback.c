/* sbxctl rollback: returns the workspace to a checkpoint. */
#include "client/sbxctl/print.h"
#include "client/sbxctl/target.h"
#include "client/sbxctl/verbs.h"

static int rollback_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    cleanup_strv struct strv name = {0};
    if (!OPTIONS_PARSE(cli, argv, OPERANDS(&name, 1, 1), TARGET_OPTIONS(&target)))
        return cli->exit_code;
    if (target_open(cli, &target) < 0)
        return cli_fail(cli);

    struct json_object *params = target_params(&target);
    json_set_string(params, "checkpoint", name.items[0]);
    cleanup_json struct json_object *result = NULL;
    if (cli_call(cli, "workspace.rollback", params, &result) < 0)
        return cli_fail(cli);
    if (!cli_print_json(cli, result))
        print_line(stdout, PLAIN, "Workspace %s is back at checkpoint %s.", target_label(&target), name.items[0]);
    return EXIT_SUCCESS;
}

const struct verb verb_rollback = {
    .name = "rollback",
    .usage = "[OPTIONS] NAME",
    .summary = "Return the workspace to a checkpoint",
    .details = "Changes made since the checkpoint are dropped. The source is not touched.",
    .main = rollback_main,
};
