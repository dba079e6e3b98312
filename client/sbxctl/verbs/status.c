/* sbxctl status: what is pending, with what needs attention first. */
#include "client/sbxctl/changes/refs.h"
#include "client/sbxctl/changes/report.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/processes.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

#define UNFETCHED_LIMIT 1000 /* a directory with more changes than this is only counted */
#define PROCESS_LIMIT 20     /* without --all */

/* What is asked for by name is not folded. */
static struct json_object *listing_params(struct cli *cli, bool folds)
{
    struct json_object *params = selection_params(cli, &cli->operands, true);
    selection_require(cli, &cli->operands, true, params);
    if (folds && cli->operands.count == 0)
        json_set_bool(params, "fold_ignored", true);
    if (folds && !selection_names_git(&cli->operands))
        json_set_bool(params, "fold_git", true);
    return params;
}

static void fetch_into(struct cli *cli, struct json_object *params, struct change_table *list)
{
    cleanup_json struct json_object *result = cli_call_paged(cli, "workspace.changes", params, "changes", 0);
    change_table_add(list, json_get(result, "changes"));
}

static bool is_listed(const struct change_table *list, const char *path)
{
    for (size_t i = 0; i < list->count && list->items[i].conflict; i++)
        if (string_equal(list->items[i].path, path))
            return true;
    return false;
}

/* A conflict may lie in a directory that was not fetched, or at a path that only the host has. */
static void add_unlisted_conflicts(struct change_table *list, struct json_object *conflicts)
{
    change_table_sort(list);
    cleanup_json struct json_object *unlisted = json_new_array();
    JSON_EACH (conflict, conflicts) {
        cleanup_free char *path = change_path_from_json(conflict, "path");
        if (!is_listed(list, path))
            json_append(unlisted, json_object_get(conflict));
    }
    change_table_add(list, unlisted);
    change_table_sort(list);
}

/* Paging through node_modules only to fold it would make this as slow as the directory is large. */
static void fetch_the_rest(struct cli *cli, struct json_object *first_page, bool all, struct change_table *list)
{
    cleanup_strv struct strv counted = {0};
    struct json_object *groups = all || cli->operands.count > 0 ? NULL : json_get(first_page, "groups");
    JSON_EACH (group, groups) {
        cleanup_free char *path = json_get_path(group, "path");
        if (path && json_get_int(json_get(group, "summary"), "total", 0) > UNFETCHED_LIMIT) {
            strv_take(&counted, glob_for_path(path));
            change_table_add_group(list, group);
        }
    }

    struct json_object *params = listing_params(cli, !all);
    json_set_strv(params, "exclude", &counted);
    fetch_into(cli, params, list);
    if (counted.count == 0 || json_get_int(first_page, "sensitive", 0) == 0)
        return;
    params = listing_params(cli, true);
    json_set_bool(params, "sensitive_only", true);
    fetch_into(cli, params, list);
}

static void print_header(const struct cli *cli, bool all)
{
    struct json_object *info = cli->target.info;
    print(stdout, PLAIN, "Workspace ");
    print(stdout, BOLD, "%s", target_label(cli));
    print_line(stdout, PLAIN, " of %s (%s, %s)", cli->target.source, format_member(info, "backend", ""),
               format_member(info, "mode", ""));

    struct json_object *checkpoints = json_get(info, "checkpoints");
    for (size_t i = 0; i < json_length(checkpoints); i++)
        print(stdout, PLAIN, "%s%s", i == 0 ? "Checkpoints: " : ", ",
              format_member(json_object_array_get_idx(checkpoints, i), "checkpoint", ""));
    if (json_length(checkpoints) > 0)
        print_newline(stdout);

    cleanup_free char *live = format_list(json_get(info, "live_runs"));
    if (*live)
        print_line(stdout, CYAN, "Still running: %s", live);
    processes_print(info, all ? SIZE_MAX : PROCESS_LIMIT);
}

static void print_advice(const struct cli *cli, struct json_object *result)
{
    cleanup_free char *flags = target_flags(cli, cli->target.workspace);
    bool has_conflicts = json_length(json_get(result, "conflicts")) > 0;
    bool has_sensitive = json_get_int(result, "sensitive", 0) > 0;
    if (json_get_bool(result, "unsynced"))
        print_hint("the machine stopped before these changes were safe on disk: check them, then apply with "
                   "--accept-unsynced");
    if (has_conflicts)
        print_hint(
            "a conflict stops apply: settle it with 'sbxctl resolve%s PATH --take host|workspace|markers', leave it "
            "out with --exclude, or put the work on a new branch with 'sbxctl apply%s --branch NAME'",
            flags, flags);
    if (refs_are_sensitive(result))
        print_hint("a sensitive change could lose commits or run on the host: check it, then apply with "
                   "--allow-sensitive, or leave git's state out with --exclude .git");
    else if (has_sensitive)
        print_hint("a sensitive change could run on the host: read it, then apply with --allow-sensitive or --exclude");
    if (!has_conflicts && !has_sensitive && print_is_terminal(stdout))
        print_hint("'sbxctl diff%s' shows them; settle them with review, apply or discard", flags);
}

static void print_status(struct cli *cli, bool all)
{
    cleanup_json struct json_object *result = cli_call(cli, "workspace.changes", listing_params(cli, !all));
    CLEANUP(change_table_free) struct change_table list = {0};
    if (json_get(result, "next_cursor"))
        fetch_the_rest(cli, result, all, &list);
    else
        change_table_add(&list, json_get(result, "changes"));
    add_unlisted_conflicts(&list, json_get(result, "conflicts"));

    print_header(cli, all);
    if (list.count + json_length(json_get(result, "folded")) == 0) {
        print_line(stdout, PLAIN, "No pending changes%s%s.", cli->operands.count > 0 ? " there" : "",
                   cli->drops_ignored ? " outside ignored files" : "");
        report_other_workspaces(cli);
        return;
    }
    refs_print(result, all);
    change_table_print(stdout, &list, all || cli->operands.count > 0 ? SIZE_MAX : FOLD_LIMIT, SIZE_MAX);
    folded_print(stdout, result);
    print_line(stdout, BOLD, "%s", format_summary(json_get(result, "summary")).text);
    print_advice(cli, result);
}

static void status_main(struct cli *cli, char **argv)
{
    bool all = false;
    OPTIONS_PARSE(cli, argv, OPERANDS(0, SIZE_MAX), TARGET_OPTIONS(cli), NO_IGNORED_OPTION(cli),
                  OPTION_FLAG('a', "all", &all, "List every path, ref and process, folding nothing"));
    if (!selection_open(cli))
        report_nothing(cli, "No pending changes.", "changes");
    if (!cli->json) {
        print_status(cli, all);
        return;
    }

    cleanup_json struct json_object *result =
        cli_call_paged(cli, "workspace.changes", listing_params(cli, false), "changes", 0);
    json_set(result, "processes", json_object_get(json_get(cli->target.info, "processes")));
    json_set_int(result, "processes_omitted", json_get_int(cli->target.info, "processes_omitted", 0));
    print_json(result);
}

const struct verb verb_status = {
    .name = "status",
    .usage = "[OPTIONS] [PATH...]",
    .summary = "List the pending changes, and what is alive",
    .details = "A added, M modified, D deleted, R renamed; paths are relative to the source.\n"
               "Branches, tags and stashes come first, with the commits that they gain (+) and lose (-).\n"
               "Conflicts and sensitive changes are marked with !, and are never folded. Git's own files\n"
               "and what it ignores come last, as a line for each directory, unless a PATH names them.",
    .main = status_main,
};
