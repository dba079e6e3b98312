/* sbxctl why: what the sandbox kept from a run. */
#include "client/sbxctl/environment.h"
#include "client/sbxctl/outcome.h"
#include "client/sbxctl/verbs.h"
#include "protocol/base/text.h"

static void why_main(struct cli *cli, char **argv)
{
    int64_t timeout_ms = -1;
    OPTIONS_PARSE(cli, argv, OPERANDS(0, 1), TARGET_OPTIONS(cli),
                  OPTION_LIST('e', "env", "NAME[=VALUE]", &cli->env, "Set a variable that the run had, or pass it on"),
                  OPTION_DURATION(0, "timeout", &timeout_ms, "End the replay after this long"));
    const char *run = cli_operand(cli) ? cli_operand(cli) : "last";
    struct json_object *params = string_equal(run, "last") ? target_refer(cli) : json_new_object();
    json_set_string(params, "run", run);
    environment_inherit(params);
    environment_set(params, &cli->env);
    if (timeout_ms >= 0)
        json_set_int(params, "timeout_ms", timeout_ms);

    struct json_object *result = cli_conclude(cli, cli_call(cli, "run.explain", params));
    JSON_EACH (denial, json_get(result, "denials"))
        outcome_print_denial(stdout, denial);
    if (json_length(json_get(result, "denials")) == 0)
        print_line(stdout, PLAIN, "Nothing was found that the sandbox kept from run %s.",
                   format_member(result, "run", run));
    print_warnings(stderr, result);
}

const struct verb verb_why = {
    .name = "why",
    .usage = "[OPTIONS] [RUN]",
    .summary = "Name what the sandbox kept from the last run",
    .details =
        "Replays the command on a copy of the workspace as it was before the run, with no network, no input and\n"
        "no grant that reaches the host, and throws the copy away. Variables are not stored: the replay gets\n"
        "yours, and -e again. In mode direct and with backend host, use 'sbxctl run --trace'.",
    .main = why_main,
};
