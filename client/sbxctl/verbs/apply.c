/* sbxctl apply: writes pending changes to the source. */
#include "client/sbxctl/changes/refs.h"
#include "client/sbxctl/changes/report.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/review/questions.h"
#include "client/sbxctl/verbs.h"

struct apply_flags {
    bool dry_run;
    bool asks;
    bool allow_sensitive;
    bool accept_unsynced;
    bool force;
    const char *revision;
    const char *branch;
    const char *message;
};

static void list_selected(struct cli *cli)
{
    struct json_object *params = selection_params(cli, &cli->operands, false);
    json_set_bool(params, "fold_git", true);
    cleanup_json struct json_object *result = cli_call_paged(cli, "workspace.changes", params, "changes", 0);
    CLEANUP(change_table_free) struct change_table list = {0};
    change_table_add(&list, json_get(result, "changes"));
    change_table_sort(&list);
    refs_print(result, false);
    change_table_print(stdout, &list, FOLD_LIMIT, SIZE_MAX);
    folded_print(stdout, result);
}

static void parse(struct cli *cli, char **argv, struct apply_flags *out)
{
    OPTIONS_PARSE(
        cli, argv, OPERANDS(0, SIZE_MAX), TARGET_OPTIONS(cli), EXCLUDE_OPTION(cli), NO_IGNORED_OPTION(cli),
        OPTION_FLAG('n', "dry-run", &out->dry_run, "Check and list, but change nothing"),
        OPTION_FLAG('p', "patch", &out->asks, "Ask about each hunk"),
        OPTION_TEXT('b', "branch", "NAME", &out->branch, "Put the work on a new branch, not in your files"),
        OPTION_TEXT('m', "message", "MESSAGE", &out->message, "With --branch, for the uncommitted work"),
        OPTION_FLAG(0, "allow-sensitive", &out->allow_sensitive, "Include git hooks, CI files and the like"),
        OPTION_FLAG(0, "accept-unsynced", &out->accept_unsynced, "Apply changes that a power cut interrupted"),
        OPTION_FLAG('f', "force", &out->force, "In a conflict, take the workspace's side"),
        OPTION_TEXT(0, "revision", "REVISION", &out->revision, "Refuse unless the changes are still these"));
    if (out->message && !out->branch)
        cli_usage(cli, "--message needs --branch");
    if (out->asks && (out->branch || cli->json))
        cli_usage(cli, "--patch and %s exclude each other", out->branch ? "--branch" : "--json");
}

static void set_flags(const struct apply_flags *flags, struct json_object *params)
{
    json_set_bool(params, "dry_run", flags->dry_run);
    json_set_bool(params, "allow_sensitive", flags->allow_sensitive);
    if (flags->accept_unsynced)
        json_set_bool(params, "accept_unsynced", true);
    json_set_bool(params, "force", flags->force);
    json_set_bool(params, "progress", true);
    json_set_optional(params, "revision", flags->revision);
    json_set_optional(params, "branch", flags->branch);
    json_set_optional(params, "message", flags->message);
}

static void apply_main(struct cli *cli, char **argv)
{
    struct apply_flags flags = {0};
    parse(cli, argv, &flags);
    if (flags.revision || cli->operands.count > 0)
        target_open(cli);
    else if (!target_open_optional(cli))
        report_nothing(cli, "Nothing to apply.", "merged");

    struct json_object *params = selection_params(cli, &cli->operands, false);
    selection_require(cli, &cli->operands, false, params);
    if (flags.asks && !(params = questions_ask(cli, params, flags.allow_sensitive, flags.force))) {
        print_line(stdout, PLAIN, "Nothing to apply.");
        return;
    }
    set_flags(&flags, params);
    struct json_object *result = cli_call(cli, "workspace.apply", params);
    if (!flags.asks && !json_get(result, "commit"))
        selection_check(cli, result);
    cli_conclude(cli, result);

    if (flags.dry_run && !flags.asks)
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
               "an edit made on the host exits with 3. 'sbxctl undo' reverts an apply.\n\n"
               "With --branch, the workspace's commits and then its uncommitted work go on a new branch,\n"
               "and your HEAD, index and files stay as they are.\n\n" GLOB_DETAILS,
    .main = apply_main,
};
