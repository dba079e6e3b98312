/* sbxctl fork: a second workspace that starts from this one's changes. */
#include "client/sbxctl/target.h"
#include "client/sbxctl/verbs.h"

static int fork_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    cleanup_strv struct strv name = {0};
    const char *checkpoint = NULL;
    if (!OPTIONS_PARSE(cli, argv, OPERANDS(&name, 0, 1), TARGET_OPTIONS(&target),
                       OPTION_TEXT(0, "checkpoint", "NAME", &checkpoint, "Start from a checkpoint, not from now")))
        return cli->exit_code;
    if (target_open_or_default(cli, &target) < 0)
        return cli_fail(cli);

    struct json_object *params = target_params(&target);
    if (name.count > 0)
        json_set_string(params, "name", name.items[0]);
    if (checkpoint)
        json_set_string(params, "checkpoint", checkpoint);
    cleanup_json struct json_object *result = NULL;
    if (cli_call(cli, "workspace.fork", params, &result) < 0)
        return cli_fail(cli);
    if (!cli_print_json(cli, result))
        target_announce(&target, result);
    return EXIT_SUCCESS;
}

const struct verb verb_fork = {
    .name = "fork",
    .usage = "[OPTIONS] [NAME]",
    .summary = "Copy the workspace and print the copy's id",
    .main = fork_main,
};
