/* sbxctl revert: takes back one step or run. */
#include "client/sbxctl/verbs.h"

static void revert_main(struct cli *cli, char **argv)
{
    bool force = false;
    OPTIONS_PARSE(cli, argv, OPERANDS(1, 1), TARGET_OPTIONS(cli),
                  OPTION_FLAG('f', "force", &force, "Leave the files that the history has not kept"));
    target_open(cli);

    struct json_object *params = target_params(cli);
    json_set_string(params, "step", cli_operand(cli));
    json_set_bool(params, "force", force);
    struct json_object *result = cli_conclude(cli, cli_call(cli, "workspace.revert", params));
    print_warnings(stderr, result);
    if (json_get(result, "step"))
        print_line(stdout, PLAIN, "Reverted %s as step %s: %s.", cli_operand(cli), format_member(result, "step", ""),
                   format_summary(json_get(result, "summary")).text);
    else
        print_line(stdout, PLAIN, "Nothing to revert.");
}

const struct verb verb_revert = {
    .name = "revert",
    .usage = "[OPTIONS] STEP|RUN",
    .summary = "Take back one step or run, and keep the later ones",
    .details = "'sbxctl history' lists them, and 'last' is the newest run. If a later step changed the\n"
               "same lines, nothing is reverted and the exit status is 3. The source is not touched.",
    .main = revert_main,
};
