/* sbxctl undo: reverts the last apply. */
#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/target.h"
#include "client/sbxctl/verbs.h"

static int undo_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    bool force = false;
    if (!OPTIONS_PARSE(cli, argv, NO_OPERANDS, TARGET_OPTIONS(&target),
                       OPTION_FLAG('f', "force", &force, "Also overwrite edits made since the apply")))
        return cli->exit_code;

    cleanup_json struct json_object *params = json_new_object();
    cleanup_json struct json_object *result = NULL;
    json_set_bool(params, "force", force);
    json_set_bool(params, "progress", true);
    if (target_refer(cli, &target, params) < 0 || cli_call(cli, "workspace.undo", TAKE_PTR(params), &result) < 0)
        return cli_fail(cli);
    if (!cli_print_json(cli, result)) {
        print_warnings(stderr, result);
        print_line(stdout, PLAIN, "Undid the last apply: %s.", format_summary(json_get(result, "summary")).text);
    }
    return EXIT_SUCCESS;
}

const struct verb verb_undo = {
    .name = "undo",
    .usage = "[OPTIONS]",
    .summary = "Revert the last apply",
    .details = "Reverts the last apply to the source, whichever workspace made it; with -w, that\n"
               "workspace's last. An edit made since is a conflict, and exits with 3.",
    .main = undo_main,
};
