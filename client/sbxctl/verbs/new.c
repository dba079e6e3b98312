/* sbxctl new: makes a workspace without running anything. */
#include "client/sbxctl/environment.h"
#include "client/sbxctl/verbs.h"

static void new_main(struct cli *cli, char **argv)
{
    struct target *target = &cli->target;
    const char *before_verb = TAKE_PTR(target->workspace);
    int64_t timeout_ms = -1;
    OPTIONS_PARSE(cli, argv, OPERANDS(0, 1), TARGET_OPTIONS(cli), SETUP_OPTIONS(cli),
                  OPTION_DURATION(0, "timeout", &timeout_ms, "Give up if copying takes longer"));
    if (cli_operand(cli) && target->workspace)
        cli_usage(cli, "give the name once: as an argument or with -w");
    if (!target->workspace)
        target->workspace = cli_operand(cli) ? cli_operand(cli) : before_verb;
    if (target_is_id(target->workspace))
        cli_usage(cli, "a name cannot have the form of an id");

    struct json_object *params = target_describe(cli, !target->workspace);
    environment_inherit(params);
    json_set_bool(params, "progress", true);
    if (timeout_ms >= 0)
        json_set_int(params, "timeout_ms", timeout_ms);
    target_announce(cli, cli_conclude(cli, cli_call(cli, "workspace.create", params)));
}

const struct verb verb_new = {
    .name = "new",
    .usage = "[OPTIONS] [NAME]",
    .summary = "Make a workspace and print its id",
    .details = "Pass the name or the id to other verbs with -w. A name that exists gives that workspace,\n"
               "with the policy changed if one is given: 'sbxctl new default --policy strict'.",
    .main = new_main,
};
