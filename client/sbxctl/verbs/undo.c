/* sbxctl undo and redo: revert the last apply, and take that back. */
#include "client/sbxctl/verbs.h"

static void reverse(struct cli *cli, char **argv, const char *method, const char *done)
{
    bool force = false;
    OPTIONS_PARSE(cli, argv, NO_OPERANDS, TARGET_OPTIONS(cli),
                  OPTION_FLAG('f', "force", &force, "Also overwrite edits made since"));

    struct json_object *params = target_refer(cli);
    json_set_bool(params, "force", force);
    json_set_bool(params, "progress", true);
    struct json_object *result = cli_conclude(cli, cli_call(cli, method, params));
    print_warnings(stderr, result);
    print_line(stdout, PLAIN, "%s: %s.", done, format_summary(json_get(result, "summary")).text);
}

static void undo_main(struct cli *cli, char **argv)
{
    reverse(cli, argv, "workspace.undo", "Undid the last apply");
}

const struct verb verb_undo = {
    .name = "undo",
    .usage = "[OPTIONS]",
    .summary = "Revert the last apply",
    .details = "Reverts the last apply to the source, whichever workspace made it; with -w, that\n"
               "workspace's last. An edit made since is a conflict, and exits with 3.\n"
               "'sbxctl redo' takes an undo back.",
    .main = undo_main,
};

static void redo_main(struct cli *cli, char **argv)
{
    reverse(cli, argv, "workspace.redo", "Took back the last undo");
}

const struct verb verb_redo = {
    .name = "redo",
    .usage = "[OPTIONS]",
    .summary = "Take back the last undo",
    .details = "Puts back what the last undo in the source replaced or removed; with -w, that\n"
               "workspace's last. An edit made since is a conflict, and exits with 3.",
    .main = redo_main,
};
