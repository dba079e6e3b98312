/* sbxctl review: choose what to apply, with the diffs in view. */
#include "client/sbxctl/changes/report.h"
#include "client/sbxctl/review/chooser.h"
#include "client/sbxctl/verbs.h"

static void apply(struct cli *cli, const struct choices *choices, bool only_selected)
{
    struct tally tally = choices_tally(choices, only_selected);
    struct json_object *params = target_params(cli);
    json_set_string(params, "revision", choices->revision);
    json_set_bool(params, "allow_sensitive", tally.sensitive > 0);
    json_set_bool(params, "progress", true);
    if (tally.total < (int64_t)choices->list.count || tally.partial > 0)
        choices_set_selection(choices, &(struct strv){0}, params);

    cleanup_json struct json_object *result = cli_call(cli, "workspace.apply", params);
    report_apply(cli, result);
    int64_t left = (int64_t)choices->list.count - json_get_int(json_get(result, "summary"), "total", 0) + tally.partial;
    if (left > 0)
        print_line(stdout, PLAIN, "Still pending: %s.", format_counted(left, "change").text);
}

/* There is no undo for this, so it must not take work that arrived during the review. */
static void discard(struct cli *cli, const struct choices *choices)
{
    struct json_object *params = target_params(cli);
    json_set_string(params, "revision", choices->revision);
    cleanup_json struct json_object *result = cli_call(cli, "workspace.discard", params);
    print_line(stdout, PLAIN, "Discarded workspace %s, with %s.", target_label(cli),
               format_summary(json_get(result, "summary")).text);
}

static void review_main(struct cli *cli, char **argv)
{
    OPTIONS_PARSE(cli, argv, NO_OPERANDS, TARGET_OPTIONS(cli));
    if (cli->json || !isatty(STDIN_FILENO) || !print_is_terminal(stdout))
        cli_usage(cli, "review needs a terminal: in a script, use status, diff and apply");
    if (!target_open_optional(cli))
        report_nothing(cli, "No pending changes.", NULL);

    CLEANUP(choices_free) struct choices choices = {0};
    enum decision decision = DECISION_RELOAD;
    while (decision == DECISION_RELOAD) {
        choices_load(&choices, cli);
        if (choices.list.count == 0)
            report_nothing(cli, "No pending changes.", NULL);
        decision = chooser_run(cli, &choices);
    }

    if (decision == DECISION_DISCARD)
        discard(cli, &choices);
    else if (decision != DECISION_KEEP)
        apply(cli, &choices, decision == DECISION_APPLY_SELECTION);
    else
        print_line(stdout, PLAIN, "Kept %s pending.", format_counted((int64_t)choices.list.count, "change").text);
}

const struct verb verb_review = {
    .name = "review",
    .usage = "[OPTIONS]",
    .summary = "Walk through the changes and choose what to apply",
    .details = "  j k    Move               Space  Toggle one    s  Apply the selection\n"
               "  f b    Scroll the diff    a      Toggle all    A  Apply all\n"
               "  Enter  Open a row         /      Filter        D  Discard all\n"
               "  Esc    Go back            r      Reload        q  Keep all and quit\n"
               "  ] [    Choose a hunk      x      Toggle the hunk\n\n"
               "Conflicts and sensitive changes start unselected. Git's commits, refs and index are one\n"
               "row. If the changes are no longer those that you saw, nothing is applied.",
    .main = review_main,
};
