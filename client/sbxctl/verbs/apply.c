/* sbxctl apply: writes pending changes to the source. */
#include "client/sbxctl/changes/report.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/verbs.h"

static void list_selected(struct cli *cli)
{
    cleanup_json struct json_object *result =
        cli_call_paged(cli, "workspace.changes", selection_params(cli, &cli->operands, false), "changes", 0);
    CLEANUP(change_table_free) struct change_table list = {0};
    change_table_add(&list, json_get(result, "changes"));
    change_table_sort(&list);
    change_table_print(stdout, &list, FOLD_LIMIT, SIZE_MAX);
}

static void apply_main(struct cli *cli, char **argv)
{
    bool dry_run = false;
    bool allow_sensitive = false;
    bool accept_unsynced = false;
    bool force = false;
    const char *revision = NULL;
    OPTIONS_PARSE(cli, argv, OPERANDS(0, SIZE_MAX), TARGET_OPTIONS(cli), EXCLUDE_OPTION(cli), NO_IGNORED_OPTION(cli),
                  OPTION_FLAG('n', "dry-run", &dry_run, "Check and list, but change nothing"),
                  OPTION_FLAG(0, "allow-sensitive", &allow_sensitive, "Include git hooks, CI files and the like"),
                  OPTION_FLAG(0, "accept-unsynced", &accept_unsynced, "Apply changes that a power cut interrupted"),
                  OPTION_FLAG('f', "force", &force, "In a conflict, take the workspace's side"),
                  OPTION_TEXT(0, "revision", "REVISION", &revision, "Refuse unless the changes are still these"));
    if (revision || cli->operands.count > 0)
        target_open(cli);
    else if (!target_open_optional(cli))
        report_nothing(cli, "Nothing to apply.", "merged");

    struct json_object *params = selection_params(cli, &cli->operands, false);
    json_set_bool(params, "dry_run", dry_run);
    json_set_bool(params, "allow_sensitive", allow_sensitive);
    if (accept_unsynced)
        json_set_bool(params, "accept_unsynced", true);
    json_set_bool(params, "force", force);
    json_set_bool(params, "progress", true);
    json_set_optional(params, "revision", revision);
    struct json_object *result = cli_call(cli, "workspace.apply", params);
    selection_check(cli, result);
    cli_conclude(cli, result);

    if (dry_run)
        list_selected(cli);
    report_apply(cli, result);
    if (json_get_int(json_get(result, "summary"), "total", 0) == 0)
        report_other_workspaces(cli);
}

const struct verb verb_apply = {
    .name = "apply",
    .usage = "[OPTIONS] [GLOB...]",
    .summary = "Write the pending changes to the source",
    .details = "All of the selection is applied, or none of it; the rest stays pending. A conflict with\n"
               "an edit made on the host exits with 3. 'sbxctl undo' reverts an apply.\n\n" GLOB_DETAILS,
    .main = apply_main,
};
