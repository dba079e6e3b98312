/* sbxctl diff: the pending changes as a patch: exact for programs, coloured and escaped for people. */
#include "client/sbxctl/changes/patch.h"
#include "client/sbxctl/changes/selection.h"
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
static int fetch_pages(struct cli *cli, struct json_object *params, struct diff *diff, struct json_object **ret)
{
    cleanup_free char *revision = NULL;
    for (;;) {
        cleanup_json struct json_object *page = NULL;
        int r = cli_call(cli, "workspace.diff", json_object_get(params), &page);
        if (r < 0)
            return r;
        if (revision && !string_equal(revision, json_get_string(page, "revision")))
            return error_raise(&cli->err, ERROR_CONFLICT, "the patch is incomplete: the workspace changed meanwhile");
        if (!revision)
            revision = xstrdup_or_null(json_get_string(page, "revision"));

        struct json_object *cursor = json_get(page, "next_cursor");
        json_get_bytes(page, "patch", &diff->patch);
        if (!cli->json)
            print_page(diff, !cursor);
        if (!cursor) {
            *ret = TAKE_PTR(page);
            return 0;
        }
        json_set(params, "cursor", json_object_get(cursor));
    }
}

static int diff_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    cleanup_selection struct selection selection = {.anchored = true};
    int64_t max_lines = 0;
    if (!OPTIONS_PARSE(cli, argv, OPERANDS(&selection.include, 0, SIZE_MAX), TARGET_OPTIONS(&target),
                       EXCLUDE_OPTION(&selection), OPTION_COUNT(0, "max-lines", &max_lines, "Stop after N lines")))
        return cli->exit_code;

    int r = target_open_optional(cli, &target);
    cleanup_json struct json_object *params = target_params(&target);
    cleanup_json struct json_object *result = r == 0 ? json_new_object() : NULL;
    struct diff diff = {.for_people = print_is_terminal(stdout) || print_has_colour(stdout)};
    if (max_lines > 0)
        json_set_int(params, "max_lines", max_lines);
    if (r > 0 && (r = selection_set(cli, &target, &selection, params)) == 0)
        r = fetch_pages(cli, params, &diff, &result);

    if (r == 0 && cli->json) {
        json_set_bytes(result, "patch", buffer_string(&diff.patch), diff.patch.size);
        print_json(result);
    } else if (json_get_bool(result, "truncated")) {
        print_line(stderr, YELLOW, "sbxctl: the patch was cut short");
    }
    buffer_free(&diff.patch);
    return r < 0 ? cli_fail(cli) : EXIT_SUCCESS;
}

const struct verb verb_diff = {
    .name = "diff",
    .usage = "[OPTIONS] [PATH...]",
    .summary = "Show the pending changes as a patch",
    .details = "Paths are relative to the current directory. Into a pipe or a file the patch is exact,\n"
               "and 'git apply' takes it; on a terminal it is coloured and control characters are escaped.",
    .main = diff_main,
};
