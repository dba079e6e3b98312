/* sbxctl export: writes the changed files to a directory. */
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/source.h"
#include "client/sbxctl/verbs.h"

static void export_main(struct cli *cli, char **argv)
{
    OPTIONS_PARSE(cli, argv, OPERANDS(1, SIZE_MAX), TARGET_OPTIONS(cli), EXCLUDE_OPTION(cli), NO_IGNORED_OPTION(cli));
    const char *name = cli->operands.items[0];
    const struct strv globs = {cli->operands.items + 1, cli->operands.count - 1};
    if (!*name)
        cli_usage(cli, "the directory's name is empty");
    cleanup_free char *directory = path_make_absolute(cli, name);
    target_open(cli);

    struct json_object *params = selection_params(cli, &globs, false);
    selection_require(cli, &globs, false, params);
    json_set_string(params, "directory", directory);
    json_set_bool(params, "progress", true);
    struct json_object *result = cli_conclude(cli, cli_call(cli, "workspace.export", params));
    print_line(stdout, PLAIN, "Exported %s to %s.", format_summary(json_get(result, "summary")).text, name);
}

const struct verb verb_export = {
    .name = "export",
    .usage = "[OPTIONS] DIR [GLOB...]",
    .summary = "Write the changed files to a directory",
    .details = "The changes stay pending.\n\n" GLOB_DETAILS,
    .main = export_main,
};
