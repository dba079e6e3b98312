/* sbxctl review: choose what to apply, with the diffs in view. */
#include "client/sbxctl/changes/report.h"
#include "client/sbxctl/format.h"
#include "client/sbxctl/print.h"
#include "client/sbxctl/review/chooser.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"

static int load(struct cli *cli, const struct target *target, struct choices *choices)
{
    cleanup_json struct json_object *result = NULL;
    int r = cli_call_paged(cli, "workspace.changes", target_params(target), "changes", 0, &result);
    if (r == 0)
        choices_load(choices, result);
    return r;
}

static int apply(struct cli *cli, const struct target *target, const struct choices *choices, bool only_selected)
{
    struct tally tally = choices_tally(choices, only_selected);
    struct json_object *params = target_params(target);
    json_set_string(params, "revision", choices->revision);
    json_set_bool(params, "allow_sensitive", tally.sensitive > 0);
    json_set_bool(params, "progress", true);
    if (tally.total < (int64_t)choices->list.count)
        choices_set_globs(choices, params);

    cleanup_json struct json_object *result = NULL;
    if (cli_call(cli, "workspace.apply", params, &result) < 0)
        return cli_fail(cli);
    report_apply(target, result);
    int64_t left = (int64_t)choices->list.count - json_get_int(json_get(result, "summary"), "total", 0);
    if (left > 0)
        print_line(stdout, PLAIN, "Still pending: %s.", format_counted(left, "change").text);
    return EXIT_SUCCESS;
}

/* There is no undo for this, so it must not take work that arrived during the review. */
static int discard(struct cli *cli, const struct target *target, const struct choices *choices)
{
    cleanup_json struct json_object *current = NULL;
    if (cli_call_paged(cli, "workspace.changes", target_params(target), "changes", 1, &current) < 0)
        return cli_fail(cli);
    if (!string_equal(json_get_string(current, "revision"), choices->revision)) {
        error_format_kind(&cli->err, ERROR_CONFLICT, "nothing was discarded: the workspace changed during the review");
        error_hint(&cli->err, "review it again");
        return cli_fail(cli);
    }
    if (cli_call(cli, "workspace.discard", target_params(target), NULL) < 0)
        return cli_fail(cli);
    print_line(stdout, PLAIN, "Discarded workspace %s, with %s.", target_label(target),
               format_summary(json_get(current, "summary")).text);
    return EXIT_SUCCESS;
}

static int review(struct cli *cli, const struct target *target)
{
    CLEANUP(choices_free) struct choices choices = {0};
    int decision = DECISION_RELOAD;
    while (decision == DECISION_RELOAD) {
        if (load(cli, target, &choices) < 0)
            return cli_fail(cli);
        if (choices.list.count == 0)
            return report_nothing(cli, target, "No pending changes.", NULL);
        decision = chooser_run(cli, target, &choices);
    }

    if (decision < 0)
        return cli_fail(cli);
    if (decision == DECISION_DISCARD)
        return discard(cli, target, &choices);
    if (decision != DECISION_KEEP)
        return apply(cli, target, &choices, decision == DECISION_APPLY_SELECTION);
    print_line(stdout, PLAIN, "Kept %s pending.", format_counted((int64_t)choices.list.count, "change").text);
    return EXIT_SUCCESS;
}

static int review_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    if (!OPTIONS_PARSE(cli, argv, NO_OPERANDS, TARGET_OPTIONS(&target)))
        return cli->exit_code;
    if (cli->json || !isatty(STDIN_FILENO) || !print_is_terminal(stdout))
        return cli_usage(cli, "review needs a terminal: in a script, use status, diff and apply");
    int r = target_open_optional(cli, &target);
    if (r <= 0)
        return r < 0 ? cli_fail(cli) : report_nothing(cli, &target, "No pending changes.", NULL);
    return review(cli, &target);
}

const struct verb verb_review = {
    .name = "review",
    .usage = "[OPTIONS]",
    .summary = "Walk through the changes and choose what to apply",
    .details = "  j k    Move               Space  Toggle one    s  Apply the selection\n"
               "  f b    Scroll the diff    a      Toggle all    A  Apply all\n"
               "  Enter  Open a row         /      Filter        D  Discard all\n"
               "  Esc    Go back            r      Reload        q  Keep all and quit\n\n"
               "Conflicts and sensitive changes start unselected. If the changes are no longer those\n"
               "that you saw, nothing is applied.",
    .main = review_main,
};
