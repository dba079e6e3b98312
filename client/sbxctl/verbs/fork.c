/* sbxctl fork: a second workspace that starts from this one's changes. */
#include "client/sbxctl/verbs.h"

static void fork_main(struct cli *cli, char **argv)
{
    const char *checkpoint = NULL;
    bool keeps_home = false;
    OPTIONS_PARSE(cli, argv, OPERANDS(0, 1), TARGET_OPTIONS(cli),
                  OPTION_TEXT(0, "from", "POINT", &checkpoint, "Start from a checkpoint, step or run, not from now"),
                  OPTION_TEXT(0, "checkpoint", "NAME", &checkpoint, "The same"),
                  OPTION_FLAG(0, "keep-home", &keeps_home, "Copy the home and /tmp too, with their caches"));
    if (checkpoint)
        target_open(cli);
    else
        target_open_or_default(cli);

    struct json_object *params = target_params(cli);
    json_set_optional(params, "name", cli_operand(cli));
    json_set_optional(params, "checkpoint", checkpoint);
    if (keeps_home)
        json_set_bool(params, "keep_home", true);
    target_announce(cli, cli_conclude(cli, cli_call(cli, "workspace.fork", params)));
}

const struct verb verb_fork = {
    .name = "fork",
    .usage = "[OPTIONS] [NAME]",
    .summary = "Copy the workspace and print the copy's id",
    .main = fork_main,
};
