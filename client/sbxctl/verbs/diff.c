/* sbxctl diff: the pending changes as a patch: exact for programs, coloured and escaped for people. */
#include "client/sbxctl/changes/patch.h"
#include "client/sbxctl/changes/selection.h"
#include "client/sbxctl/changes/show.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/alloc.h"
#include "protocol/base/text.h"

struct diff {
    struct buffer patch; /* what has come but is not yet printed */
    struct patch_reader reader;
    bool for_people;
};

/* A page may end within a line. */
static void print_page(struct diff *diff, bool is_last)
{
    size_t size = diff->patch.size;
    if (diff->for_people) {
        const char *newline = memrchr(buffer_string(&diff->patch), '\n', size);
        if (!is_last)
            size = newline ? (size_t)(newline - diff->patch.data) + 1 : 0;
        patch_print(&diff->reader, stdout, buffer_string(&diff->patch), size);
    } else {
        fwrite(buffer_string(&diff->patch), 1, size, stdout);
    }
    buffer_consume(&diff->patch, size);
}

/* Gives the last page. Under --json nothing is printed, and the whole patch collects in `diff`. */
static struct json_object *fetch_pages(struct cli *cli, struct json_object *params, struct diff *diff)
{
    cleanup_free char *revision = NULL;
    for (;;) {
        cleanup_json struct json_object *page = cli_call(cli, "workspace.diff", json_object_get(params));
        if (revision && !json_string_is(page, "revision", revision))
            cli_refuse(cli, ERROR_CONFLICT, NULL, "the patch is incomplete: the workspace changed meanwhile");
        if (!revision)
            revision = xstrdup_or_null(json_get_string(page, "revision"));

        struct json_object *cursor = json_get(page, "next_cursor");
        json_get_bytes(page, "patch", &diff->patch);
        if (!cli->json)
            print_page(diff, !cursor);
        if (!cursor)
            return TAKE_PTR(page);
        json_set(params, "cursor", json_object_get(cursor));
    }
}

static void diff_main(struct cli *cli, char **argv)
{
    int64_t max_lines = 0;
    OPTIONS_PARSE(cli, argv, OPERANDS(0, SIZE_MAX), TARGET_OPTIONS(cli), EXCLUDE_OPTION(cli), NO_IGNORED_OPTION(cli),
                  OPTION_COUNT(0, "max-lines", &max_lines, "Stop after N lines"));
    if (!target_open_optional(cli)) {
        cli_conclude(cli, json_new_object_with("patch", ""));
        return;
    }

    cleanup_json struct json_object *params = selection_params(cli, &cli->operands, true);
    if (max_lines > 0)
        json_set_int(params, "max_lines", max_lines);
    struct diff diff = {.for_people = print_is_terminal(stdout) || print_has_colour(stdout)};
    if (print_is_terminal(stdout) && !cli->json && cli->operands.count == 0)
        json_set_bool(params, "fold_ignored", true);
    struct json_object *result = fetch_pages(cli, params, &diff);
    json_set_bytes(result, "patch", buffer_string(&diff.patch), diff.patch.size);
    buffer_free(&diff.patch);
    folded_print(stdout, cli_conclude(cli, result));
    if (json_get_bool(result, "truncated"))
        print_line(stderr, YELLOW, "sbxctl: the patch was cut short");
}

const struct verb verb_diff = {
    .name = "diff",
    .usage = "[OPTIONS] [PATH...]",
    .summary = "Show the pending changes as a patch",
    .details = "Paths are relative to the current directory. Into a pipe or a file the patch is exact,\n"
               "and 'git apply' takes it; on a terminal it is coloured and control characters are escaped,\n"
               "and what git ignores is only counted unless a PATH is given.",
    .main = diff_main,
};
