/* sbxctl resolve: settles conflicts inside the workspace. */
#include "client/sbxctl/changes/list.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"
#include "protocol/policy/glob.h"

static const char *const take_names[] = {"host", "workspace", "markers", NULL};
static const char *const take_reports[] = {"Took the host's side of", "Took the workspace's side of",
                                           "Put both sides, between markers, in"};

/* `conflicts` has only the first ones, but also the paths that only the host has. */
static void list_conflicts(struct cli *cli, struct strv *out)
{
    struct json_object *params = target_params(cli);
    json_set_bool(params, "fold_ignored", true);
    json_set_bool(params, "fold_git", true);
    cleanup_json struct json_object *result = cli_call_paged(cli, "workspace.changes", params, "changes", 0);
    JSON_EACH (conflict, json_get(result, "conflicts"))
        strv_take(out, change_path_from_json(conflict, "path"));
    JSON_EACH (change, json_get(result, "changes"))
        if (json_get(change, "conflict") && !json_get(change, "old_path"))
            strv_take(out, change_path_from_json(change, "path"));
    strv_sort_unique(out);
}

static void select_conflicts(struct cli *cli, const struct strv *words, const struct strv *conflicts, struct strv *out)
{
    cleanup_strv struct strv patterns = {0};
    cleanup_glob_list struct glob_list *globs = NULL;
    selection_globs(cli, words, true, &patterns);
    if (glob_list_new(&patterns, &globs, &cli->err) < 0)
        cli_fail(cli);
    STRV_EACH (path, conflicts)
        if (glob_list_matches(globs, path, true))
            strv_add(out, path);
}

static _Noreturn void refuse_word(struct cli *cli, const char *word)
{
    cli_refuse(cli, ERROR_NOT_FOUND, "paths are relative to the current directory; 'sbxctl status' lists the conflicts",
               "no conflict matches %s", word);
}

static void choose(struct cli *cli, struct strv *out)
{
    cleanup_strv struct strv conflicts = {0};
    list_conflicts(cli, &conflicts);
    STRV_EACH (word, &cli->operands) {
        cleanup_strv struct strv matched = {0};
        if (word[0] == '!' || selection_is_on_host(cli, word))
            continue;
        select_conflicts(cli, &(struct strv){(char *[]){word, NULL}, 1}, &conflicts, &matched);
        if (matched.count == 0)
            refuse_word(cli, word);
    }
    select_conflicts(cli, &cli->operands, &conflicts, out);
    if (out->count == 0)
        refuse_word(cli, strv_join(&cli->operands, " "));
}

static int resolve_path(struct cli *cli, const char *path, int take)
{
    struct json_object *params = target_params(cli);
    json_set_string(params, "path", path);
    json_set_string(params, "take", take_names[take]);
    cleanup_json struct json_object *result = NULL;
    int r = cli_try(cli, "workspace.resolve", params, &result);
    if (r < 0)
        return r;
    if (cli->json) {
        print_json(result);
        return 0;
    }
    print_warnings(stderr, result);
    print_line(stdout, PLAIN, "%s %s.", take_reports[take], path);
    return 0;
}

static void resolve_main(struct cli *cli, char **argv)
{
    const char *side = NULL;
    OPTIONS_PARSE(cli, argv, OPERANDS(1, SIZE_MAX), TARGET_OPTIONS(cli),
                  OPTION_TEXT(0, "take", "SIDE", &side, "host, workspace, or markers for both"));
    int take = names_find(take_names, side);
    if (take < 0)
        cli_usage(cli, "give --take host, --take workspace or --take markers");
    target_open(cli);

    cleanup_strv struct strv paths = {0};
    choose(cli, &paths);
    bool has_resolved = false;
    STRV_EACH (path, &paths) {
        if (resolve_path(cli, path, take) == 0)
            has_resolved = true;
        /* One conflict may take others along, as a database does its log. */
        else if (!has_resolved || cli->err.kind != ERROR_NOT_FOUND)
            cli->exit_code = cli_report(cli);
    }

    cleanup_free char *flags = target_flags(cli, cli->target.workspace);
    if (has_resolved && !cli->json && string_equal(side, "markers"))
        print_hint("edit the markers out in the workspace, as with 'sbxctl shell%s', then apply", flags);
}

const struct verb verb_resolve = {
    .name = "resolve",
    .usage = "[OPTIONS] --take SIDE PATH...",
    .summary = "Settle conflicts inside the workspace",
    .details = "A directory or a glob selects among the conflicts. 'host' drops the workspace's change,\n"
               "'workspace' has it replace the host's at the next apply, and 'markers' puts both versions\n"
               "in the workspace's file, which apply refuses until they are edited out. The source is\n"
               "not touched.",
    .main = resolve_main,
};
