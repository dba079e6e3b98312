/* sbxctl rollback: returns the workspace to a checkpoint, or to the state after a step or run. */
#include "client/sbxctl/verbs.h"

static bool is_checkpoint(const struct cli *cli, const char *point)
{
    JSON_EACH (checkpoint, json_get(cli->target.info, "checkpoints"))
        if (json_string_is(checkpoint, "checkpoint", point))
            return true;
    return false;
}

static void rollback_main(struct cli *cli, char **argv)
{
    bool force = false;
    OPTIONS_PARSE(cli, argv, OPERANDS(1, 1), TARGET_OPTIONS(cli),
                  OPTION_FLAG('f', "force", &force, "Leave the files that the history has not kept"));
    const char *point = cli_operand(cli);
    target_open(cli);

    struct json_object *params = target_params(cli);
    json_set_string(params, "checkpoint", point);
    if (force)
        json_set_bool(params, "force", true);
    print_warnings(stderr, cli_conclude(cli, cli_call(cli, "workspace.rollback", params)));
    print_line(stdout, PLAIN, "Workspace %s is back at %s %s.", target_label(cli),
               is_checkpoint(cli, point) ? "checkpoint" : "the state after", point);
}

const struct verb verb_rollback = {
    .name = "rollback",
    .usage = "[OPTIONS] POINT",
    .summary = "Return the workspace to a checkpoint, a step or a run",
    .details = "Changes made since then are dropped. The source is not touched.",
    .main = rollback_main,
};
