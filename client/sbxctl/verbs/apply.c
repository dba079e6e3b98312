/* sbxctl apply: writes pending changes to the source. */
#include "client/sbxctl/changes/report.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/verbs.h"

struct apply_options {
    bool dry_run;
    bool allow_sensitive;
    bool accept_unsynced;
    bool force;
    const char *revision;
};

static struct json_object *apply_params(const struct target *target, const struct apply_options *options)
{
    struct json_object *params = target_params(target);
    json_set_bool(params, "dry_run", options->dry_run);
    json_set_bool(params, "allow_sensitive", options->allow_sensitive);
    if (options->accept_unsynced)
        json_set_bool(params, "accept_unsynced", true);
    json_set_bool(params, "force", options->force);
    json_set_bool(params, "progress", true);
    if (options->revision)
        json_set_string(params, "revision", options->revision);
    return params;
}

static int list_selected(struct cli *cli, const struct target *target, const struct selection *selection)
{
    cleanup_json struct json_object *params = target_params(target);
    cleanup_json struct json_object *result = NULL;
    int r = selection_set(cli, target, selection, params);
    if (r == 0)
        r = cli_call_paged(cli, "workspace.changes", TAKE_PTR(params), "changes", 0, &result);

    CLEANUP(change_table_free) struct change_table list = {0};
    change_table_add(&list, json_get(result, "changes"));
    change_table_sort(&list);
    change_table_print(stdout, &list, FOLD_LIMIT, SIZE_MAX);
    return r;
}

static int apply_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    cleanup_selection struct selection selection = {0};
    struct apply_options options = {0};
    if (!OPTIONS_PARSE(
            cli, argv, OPERANDS(&selection.include, 0, SIZE_MAX), TARGET_OPTIONS(&target), EXCLUDE_OPTION(&selection),
            OPTION_FLAG('n', "dry-run", &options.dry_run, "Check and list, but change nothing"),
            OPTION_FLAG(0, "allow-sensitive", &options.allow_sensitive, "Include git hooks, CI files and the like"),
            OPTION_FLAG(0, "accept-unsynced", &options.accept_unsynced, "Apply changes that a power cut interrupted"),
            OPTION_FLAG('f', "force", &options.force, "In a conflict, take the workspace's side"),
            OPTION_TEXT(0, "revision", "REVISION", &options.revision, "Refuse unless the changes are still these")))
        return cli->exit_code;
    int r = target_open_optional(cli, &target);
    if (r == 0 && !options.revision && selection.include.count == 0)
        return report_nothing(cli, &target, "Nothing to apply.", "merged");
    if (r <= 0)
        return cli_fail(cli);

    cleanup_json struct json_object *params = apply_params(&target, &options);
    cleanup_json struct json_object *result = NULL;
    if (selection_set(cli, &target, &selection, params) < 0 ||
        cli_call(cli, "workspace.apply", TAKE_PTR(params), &result) < 0)
        return cli_fail(cli);
    bool is_empty = json_get_int(json_get(result, "summary"), "total", 0) == 0;
    if (is_empty && selection.include.count > 0)
        return selection_fail_empty(cli, &selection);
    if (cli_print_json(cli, result))
        return EXIT_SUCCESS;

    if (options.dry_run && list_selected(cli, &target, &selection) < 0)
        return cli_fail(cli);
    report_apply(&target, result);
    if (is_empty)
        report_other_workspaces(cli, &target);
    return EXIT_SUCCESS;
}

const struct verb verb_apply = {
    .name = "apply",
    .usage = "[OPTIONS] [GLOB...]",
    .summary = "Write the pending changes to the source",
    .details = "All of the selection is applied, or none of it; the rest stays pending. A conflict with\n"
               "an edit made on the host exits with 3. 'sbxctl undo' reverts an apply.\n\n" GLOB_DETAILS,
    .main = apply_main,
};
