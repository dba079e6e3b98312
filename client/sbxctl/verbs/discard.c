/* sbxctl discard: drops pending changes, or the whole workspace. */
#include "client/sbxctl/changes/report.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/verbs.h"

static int discard_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    cleanup_selection struct selection selection = {0};
    bool force = false;
    if (!OPTIONS_PARSE(cli, argv, OPERANDS(&selection.include, 0, SIZE_MAX), TARGET_OPTIONS(&target),
                       EXCLUDE_OPTION(&selection),
                       OPTION_FLAG('f', "force", &force, "First end every process of the workspace")))
        return cli->exit_code;
    int r = target_open_optional(cli, &target);
    if (r == 0 && selection.include.count == 0)
        return report_nothing(cli, &target, "Nothing to discard.", NULL);
    if (r <= 0)
        return cli_fail(cli);

    cleanup_json struct json_object *params = target_params(&target);
    cleanup_json struct json_object *result = NULL;
    if (force)
        json_set_bool(params, "force", true);
    if (selection_set(cli, &target, &selection, params) < 0 ||
        cli_call(cli, "workspace.discard", TAKE_PTR(params), &result) < 0)
        return cli_fail(cli);
    struct json_object *summary = json_get(result, "summary");
    bool is_empty = json_get_int(summary, "total", 0) == 0;
    if (is_empty && selection.include.count > 0)
        return selection_fail_empty(cli, &selection);
    if (cli_print_json(cli, result))
        return EXIT_SUCCESS;

    if (json_get_bool(result, "removed"))
        print_line(stdout, PLAIN, "Discarded workspace %s, with %s.", target_label(&target),
                   format_summary(summary).text);
    else
        print_line(stdout, PLAIN, "Discarded %s.", format_summary(summary).text);
    return EXIT_SUCCESS;
}

const struct verb verb_discard = {
    .name = "discard",
    .usage = "[OPTIONS] [GLOB...]",
    .summary = "Drop the pending changes",
    .details = "With no globs the workspace goes too, with its policy, checkpoints, /tmp and home.\n"
               "This cannot be undone.\n\n" GLOB_DETAILS,
    .main = discard_main,
};
