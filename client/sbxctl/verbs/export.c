/* sbxctl export: writes the changed files to a directory. */
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/source.h"
#include "client/sbxctl/verbs.h"

static int export_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    cleanup_selection struct selection selection = {0};
    cleanup_strv struct strv operands = {0};
    if (!OPTIONS_PARSE(cli, argv, OPERANDS(&operands, 1, SIZE_MAX), TARGET_OPTIONS(&target),
                       EXCLUDE_OPTION(&selection)))
        return cli->exit_code;
    if (!*operands.items[0])
        return cli_usage(cli, "the directory's name is empty");
    for (size_t i = 1; i < operands.count; i++)
        strv_add(&selection.include, operands.items[i]);

    cleanup_free char *directory = NULL;
    if (path_make_absolute(operands.items[0], &directory, &cli->err) < 0 || target_open(cli, &target) < 0)
        return cli_fail(cli);
    cleanup_json struct json_object *params = target_params(&target);
    cleanup_json struct json_object *result = NULL;
    json_set_string(params, "directory", directory);
    json_set_bool(params, "progress", true);
    if (selection_set(cli, &target, &selection, params) < 0 ||
        cli_call(cli, "workspace.export", TAKE_PTR(params), &result) < 0)
        return cli_fail(cli);
    if (!cli_print_json(cli, result))
        print_line(stdout, PLAIN, "Exported %s to %s.", format_summary(json_get(result, "summary")).text,
                   operands.items[0]);
    return EXIT_SUCCESS;
}

const struct verb verb_export = {
    .name = "export",
    .usage = "[OPTIONS] DIR [GLOB...]",
    .summary = "Write the changed files to a directory",
    .details = "The changes stay pending.\n\n" GLOB_DETAILS,
    .main = export_main,
};
