#include "client/sbxctl/changes/report.h"

#include "client/sbxctl/changes/refs.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"

static void report_branch(const struct cli *cli, struct json_object *result)
{
    const char *branch = format_member(result, "branch", "");
    if (json_get_bool(result, "dry_run") && json_get_int(json_get(result, "summary"), "total", 0) > 0) {
        print_line(stdout, PLAIN, "Would put the work on the new branch %s.", branch);
    } else if (!json_get(result, "commit")) {
        print_line(stdout, PLAIN, "Nothing to put on a branch.");
    } else {
        print_line(stdout, PLAIN, "Put the work on the new branch %s of %s, at %.*s.", branch, cli->target.source,
                   SHORT_ID_DIGITS, format_member(result, "commit", ""));
        if (print_is_terminal(stdout))
            print_hint("your checkout is as it was: merge or rebase the branch with git");
    }
}

void report_apply(const struct cli *cli, struct json_object *result)
{
    struct json_object *summary = json_get(result, "summary");
    struct json_object *merged = json_get(result, "merged");
    bool dry_run = json_get_bool(result, "dry_run");
    print_warnings(stderr, result);
    if (json_get(result, "branch")) {
        report_branch(cli, result);
        return;
    }
    if (json_get_int(summary, "total", 0) == 0) {
        print_line(stdout, PLAIN, "Nothing to apply.");
        return;
    }
    print_line(stdout, PLAIN, "%s %s to %s.", dry_run ? "Would apply" : "Applied", format_summary(summary).text,
               cli->target.source);
    for (size_t i = 0; i < json_length(merged); i++)
        print_line(stdout, PLAIN, "  %s with edits made on the host: %s", dry_run ? "would be merged" : "merged",
                   format_item(merged, i));
}

void report_other_workspaces(struct cli *cli)
{
    struct json_object *params = json_new_object_with("source", cli->target.source);
    cleanup_json struct json_object *result = NULL;
    if (cli_try_paged(cli, "workspace.list", params, "workspaces", 0, &result) < 0)
        return;

    int64_t others = 0;
    JSON_EACH (workspace, json_get(result, "workspaces"))
        others += json_get_bool(workspace, "pending") &&
                  !json_string_is(workspace, "workspace", json_get_string(cli->target.info, "workspace"));
    if (others > 0)
        print_hint("%s of this source %s changes: 'sbxctl ls' lists them, -w picks one",
                   format_counted(others, "other workspace").text, others == 1 ? "holds" : "hold");
}

void report_nothing(struct cli *cli, const char *text, const char *key)
{
    struct json_object *result = json_new_object_with("workspace", NULL);
    if (key)
        json_set_array(result, key);
    struct json_object *summary = json_set_object(result, "summary");
    for (size_t i = 0; change_op_names[i]; i++)
        json_set_int(summary, change_op_names[i], 0);
    json_set_int(summary, "total", 0);

    cli_conclude(cli, result);
    print_line(stdout, PLAIN, "%s", text);
    report_other_workspaces(cli);
    exit(cli_finish(cli, EXIT_SUCCESS));
}
