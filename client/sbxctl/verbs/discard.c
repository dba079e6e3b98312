/* sbxctl discard: drops pending changes, or the whole workspace. */
#include "client/sbxctl/changes/report.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/verbs.h"

static void discard_main(struct cli *cli, char **argv)
{
    bool force = false;
    const char *revision = NULL;
    OPTIONS_PARSE(cli, argv, OPERANDS(0, SIZE_MAX), TARGET_OPTIONS(cli), EXCLUDE_OPTION(cli),
                  OPTION_FLAG('f', "force", &force, "First end every process of the workspace"),
                  OPTION_TEXT(0, "revision", "REVISION", &revision, "Refuse unless the changes are still these"));
    if (revision || cli->operands.count > 0)
        target_open(cli);
    else if (!target_open_optional(cli))
        report_nothing(cli, "Nothing to discard.", NULL);

    struct json_object *params = selection_params(cli, &cli->operands, false);
    /* A slip in an exclusion would drop for good what it was to keep. */
    cleanup_strv struct strv words = {0};
    strv_extend(&words, &cli->operands);
    strv_extend(&words, &cli->exclude);
    selection_require(cli, &words, false, params);
    if (force)
        json_set_bool(params, "force", true);
    json_set_optional(params, "revision", revision);
    struct json_object *result = cli_call(cli, "workspace.discard", params);
    selection_check(cli, result);
    print_warnings(stderr, cli_conclude(cli, result));

    struct phrase summary = format_summary(json_get(result, "summary"));
    if (json_get_bool(result, "removed"))
        print_line(stdout, PLAIN, "Discarded workspace %s, with %s.", target_label(cli), summary.text);
    else
        print_line(stdout, PLAIN, "Discarded %s.", summary.text);
}

const struct verb verb_discard = {
    .name = "discard",
    .usage = "[OPTIONS] [GLOB...]",
    .summary = "Drop the pending changes",
    .details = "With no globs the workspace goes too, with its policy, checkpoints, /tmp and home.\n"
               "This cannot be undone.\n\n" GLOB_DETAILS,
    .main = discard_main,
};
