/* sbxctl new: makes a workspace without running anything. */
#include "client/sbxctl/environment.h"
#include "client/sbxctl/target.h"
#include "client/sbxctl/verbs.h"

static int new_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    cleanup_strv struct strv name = {0};
    int64_t timeout_ms = -1;
    if (!OPTIONS_PARSE(cli, argv, OPERANDS(&name, 0, 1), TARGET_OPTIONS(&target), SETUP_OPTIONS(&target),
                       OPTION_DURATION(0, "timeout", &timeout_ms, "Give up if copying takes longer")))
        return cli->exit_code;
    if (name.count > 0 && target.workspace)
        return cli_usage(cli, "give the name once: as an argument or with -w");
    if (name.count > 0)
        target.workspace = name.items[0];
    if (target_is_id(target.workspace ? target.workspace : cli->workspace))
        return cli_usage(cli, "a name cannot have the form of an id");

    cleanup_json struct json_object *params = json_new_object();
    cleanup_json struct json_object *result = NULL;
    environment_inherit(params);
    json_set_bool(params, "progress", true);
    if (timeout_ms >= 0)
        json_set_int(params, "timeout_ms", timeout_ms);
    if (target_locate(cli, &target) < 0 || target_describe(cli, &target, !target.workspace, params) < 0 ||
        cli_call(cli, "workspace.create", TAKE_PTR(params), &result) < 0)
        return cli_fail(cli);
    if (!cli_print_json(cli, result))
        target_announce(&target, result);
    return EXIT_SUCCESS;
}

const struct verb verb_new = {
    .name = "new",
    .usage = "[OPTIONS] [NAME]",
    .summary = "Make a workspace and print its id",
    .details = "Pass the name or the id to other verbs with -w. A name that exists gives that workspace,\n"
               "with the policy changed if one is given: 'sbxctl new default --policy strict'.",
    .main = new_main,
};
