/* sbxctl status: what is pending, with what needs attention first. */
#include "client/sbxctl/changes/report.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/processes.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"

#define UNFETCHED_LIMIT 1000 /* a directory with more changes than this is only counted */
#define PROCESS_LIMIT 20     /* without --all */

static int fetch_into(struct cli *cli, struct json_object *params, struct change_table *list)
{
    cleanup_json struct json_object *result = NULL;
    int r = cli_call_paged(cli, "workspace.changes", params, "changes", 0, &result);
    change_table_add(list, json_get(result, "changes"));
    return r;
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
    for (size_t i = 0; i < json_length(conflicts); i++) {
        struct json_object *conflict = json_object_array_get_idx(conflicts, i);
        cleanup_free char *path = change_path_from_json(conflict, "path");
        if (!is_listed(list, path))
            json_append(unlisted, json_object_get(conflict));
    }
    change_table_add(list, unlisted);
    change_table_sort(list);
}

/* Paging through node_modules only to fold it would make this as slow as the directory is large. */
static int fetch_the_rest(struct cli *cli, const struct target *target, struct json_object *first_page, bool all,
                          struct change_table *list)
{
    cleanup_strv struct strv counted = {0};
    struct json_object *groups = all ? NULL : json_get(first_page, "groups");
    for (size_t i = 0; i < json_length(groups); i++) {
        struct json_object *group = json_object_array_get_idx(groups, i);
        cleanup_free char *path = json_get_path(group, "path");
        if (path && json_get_int(json_get(group, "summary"), "total", 0) > UNFETCHED_LIMIT) {
            strv_take(&counted, glob_of_path(path, strlen(path)));
            change_table_add_group(list, group);
        }
    }

    struct json_object *params = target_params(target);
    if (counted.count > 0)
        json_set_strv(params, "exclude", &counted);
    int r = fetch_into(cli, params, list);
    if (r < 0 || counted.count == 0 || json_get_int(first_page, "sensitive", 0) == 0)
        return r;
    params = target_params(target);
    json_set_bool(params, "sensitive_only", true);
    return fetch_into(cli, params, list);
}

static void print_header(const struct target *target, bool all)
{
    struct json_object *info = target->info;
    print(stdout, PLAIN, "Workspace ");
    print(stdout, BOLD, "%s", target_label(target));
    print_line(stdout, PLAIN, " of %s (%s, %s)", target->source, format_member(info, "backend", ""),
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

static void print_advice(const struct target *target, struct json_object *result)
{
    cleanup_free char *flags = target_flags(target, target->workspace);
    bool has_conflicts = json_length(json_get(result, "conflicts")) > 0;
    bool has_sensitive = json_get_int(result, "sensitive", 0) > 0;
    if (json_get_bool(result, "unsynced"))
        print_hint("the machine stopped before these changes were safe on disk: check them, then apply with "
                   "--accept-unsynced");
    if (has_conflicts)
        print_hint("a conflict stops apply: leave the path out with --exclude, or overwrite the host's with --force");
    if (has_sensitive)
        print_hint("a sensitive change could run on the host: read it, then apply with --allow-sensitive or --exclude");
    if (!has_conflicts && !has_sensitive && print_is_terminal(stdout))
        print_hint("'sbxctl diff%s' shows them; settle them with review, apply or discard", flags);
}

static int print_status(struct cli *cli, const struct target *target, bool all)
{
    cleanup_json struct json_object *result = NULL;
    CLEANUP(change_table_free) struct change_table list = {0};
    int r = cli_call(cli, "workspace.changes", target_params(target), &result);
    if (r == 0 && json_get(result, "next_cursor"))
        r = fetch_the_rest(cli, target, result, all, &list);
    else
        change_table_add(&list, json_get(result, "changes"));
    if (r < 0)
        return cli_fail(cli);
    add_unlisted_conflicts(&list, json_get(result, "conflicts"));

    print_header(target, all);
    if (list.count == 0) {
        print_line(stdout, PLAIN, "No pending changes.");
        report_other_workspaces(cli, target);
        return EXIT_SUCCESS;
    }
    change_table_print(stdout, &list, all ? SIZE_MAX : FOLD_LIMIT, SIZE_MAX);
    print_line(stdout, BOLD, "%s", format_summary(json_get(result, "summary")).text);
    print_advice(target, result);
    return EXIT_SUCCESS;
}

static int status_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    bool all = false;
    if (!OPTIONS_PARSE(cli, argv, NO_OPERANDS, TARGET_OPTIONS(&target),
                       OPTION_FLAG('a', "all", &all, "List every path and process, folding nothing")))
        return cli->exit_code;
    int r = target_open_optional(cli, &target);
    if (r <= 0)
        return r < 0 ? cli_fail(cli) : report_nothing(cli, &target, "No pending changes.", "changes");
    if (!cli->json)
        return print_status(cli, &target, all);

    cleanup_json struct json_object *result = NULL;
    if (cli_call_paged(cli, "workspace.changes", target_params(&target), "changes", 0, &result) < 0)
        return cli_fail(cli);
    json_set(result, "processes", json_object_get(json_get(target.info, "processes")));
    json_set_int(result, "processes_omitted", json_get_int(target.info, "processes_omitted", 0));
    print_json(result);
    return EXIT_SUCCESS;
}

const struct verb verb_status = {
    .name = "status",
    .usage = "[OPTIONS]",
    .summary = "List the pending changes, and what is alive",
    .details = "A added, M modified, D deleted, R renamed; paths are relative to the source.\n"
               "Conflicts and sensitive changes come first, marked with !, and are never folded.",
    .main = status_main,
};
