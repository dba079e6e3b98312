/* sbxctl diff: pending changes, or a part of the history, as a patch: exact for programs, coloured and escaped for
 * people. */
#include "client/sbxctl/changes/patch_fetch.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/changes/stat.h"
#include "client/sbxctl/changes/tool.h"
#include "client/sbxctl/pager.h"
#include "client/sbxctl/verbs.h"

struct diff {
    struct cli *cli;
    const char *run;
    const char *from;
    const char *to;
    const char *tool;
    bool wants_stat;
    int64_t max_lines;
    struct patch_reader reader;
};

static void print_lines(void *context, const char *data, size_t size)
{
    struct diff *diff = context;
    pager_start(diff->cli);
    if (print_is_terminal(stdout) || print_has_colour(stdout))
        patch_print(&diff->reader, stdout, data, size);
    else
        fwrite(data, 1, size, stdout);
}

static struct json_object *show_patch(struct diff *diff, struct json_object *params)
{
    struct patch_sink sink = {.take = diff->cli->json ? NULL : print_lines, .context = diff};
    struct json_object *result = patch_fetch(diff->cli, params, &sink);
    json_set_bytes(result, "patch", buffer_string(&sink.held), sink.held.size);
    buffer_free(&sink.held);
    return result;
}

static struct json_object *show_stat(struct cli *cli, struct json_object *params)
{
    CLEANUP(patch_stat_free) struct patch_stat counts = {0};
    struct patch_sink sink = {.take = patch_stat_take, .context = &counts};
    struct json_object *result = patch_fetch(cli, params, &sink);
    buffer_free(&sink.held);
    json_object_object_del(result, "patch");
    json_object_object_del(result, "patch_base64");
    if (cli->json) {
        patch_stat_to_json(&counts, result);
    } else if (counts.count > 0) {
        pager_start(cli);
        patch_stat_print(&counts);
    }
    return result;
}

static void parse(struct diff *diff, char **argv)
{
    struct cli *cli = diff->cli;
    OPTIONS_PARSE(cli, argv, OPERANDS(0, SIZE_MAX), TARGET_OPTIONS(cli), EXCLUDE_OPTION(cli), NO_IGNORED_OPTION(cli),
                  OPTION_TEXT(0, "run", "RUN|STEP", &diff->run, "What one run or step did; 'last' is the newest run"),
                  OPTION_TEXT(0, "from", "POINT", &diff->from, "What has changed since this point"),
                  OPTION_TEXT(0, "to", "POINT", &diff->to, "With --from, up to this point instead of now"),
                  OPTION_FLAG(0, "stat", &diff->wants_stat, "Only count the lines of each file"),
                  OPTION_TEXT(0, "tool", "COMMAND", &diff->tool, "Give both sides to COMMAND, as two directories"),
                  OPTION_COUNT(0, "max-lines", &diff->max_lines, "Stop after N lines"), PAGER_OPTION(cli));
    if (diff->run && diff->from)
        cli_usage(cli, "--run and --from exclude each other");
    if (diff->to && !diff->from)
        cli_usage(cli, "--to needs --from");
    if (diff->wants_stat + (diff->tool != NULL) + (diff->max_lines > 0) > 1)
        cli_usage(cli, "--stat, --tool and --max-lines exclude each other");
    if (diff->tool && cli->json)
        cli_usage(cli, "--tool has no result for --json");
}

static void diff_main(struct cli *cli, char **argv)
{
    struct diff diff = {cli};
    parse(&diff, argv);
    if (diff.run || diff.from) {
        target_open(cli);
    } else if (!selection_open(cli)) {
        struct json_object *nothing = json_new_object();
        json_set(nothing, diff.wants_stat ? "files" : "patch", diff.wants_stat ? json_new_array() : json_new_text(""));
        cli_conclude(cli, nothing);
        return;
    }

    cleanup_json struct json_object *params = selection_params(cli, &cli->operands, true);
    json_set_optional(params, "run", diff.run);
    json_set_optional(params, "from", diff.from);
    json_set_optional(params, "to", diff.to);
    selection_require(cli, &cli->operands, true, params);
    if (diff.tool) {
        compare_with_tool(cli, params, diff.tool);
        return;
    }

    if (diff.max_lines > 0)
        json_set_int(params, "max_lines", diff.max_lines);
    if (print_is_terminal(stdout) && !cli->json && cli->operands.count == 0)
        json_set_bool(params, "fold_ignored", true);
    struct json_object *result =
        diff.wants_stat ? show_stat(cli, TAKE_PTR(params)) : show_patch(&diff, TAKE_PTR(params));
    folded_print(stdout, cli_conclude(cli, result));
    pager_finish();
    if (json_get_bool(result, "truncated"))
        print_line(stderr, YELLOW, "sbxctl: the patch was cut short");
}

const struct verb verb_diff = {
    .name = "diff",
    .usage = "[OPTIONS] [PATH...]",
    .summary = "Show the pending changes, or earlier ones, as a patch",
    .details = "Paths are relative to the current directory. Into a pipe or a file the patch is exact,\n"
               "and 'git apply' takes it; on a terminal it is coloured, escaped and paged, and what git\n"
               "ignores is only counted unless a PATH is given.\n\n"
               "A POINT is a checkpoint, the state after a step or run of 'sbxctl history', or another\n"
               "workspace of the source.",
    .main = diff_main,
};
