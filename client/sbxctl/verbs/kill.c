/* sbxctl kill: ends or signals a run. */
#include <string.h>

#include "client/sbxctl/outcome.h"
#include "client/sbxctl/verbs.h"

static void kill_main(struct cli *cli, char **argv)
{
    const char *signal_name = NULL;
    OPTIONS_PARSE(cli, argv, OPERANDS(1, 1),
                  OPTION_TEXT('s', "signal", "SIGNAL", &signal_name, "Only send this signal, by name or number"));

    struct json_object *params = json_new_object_with("run", cli_operand(cli));
    if (signal_name && !signal_name[strspn(signal_name, "0123456789")])
        json_set_int(params, "signal", strtol(signal_name, NULL, 10));
    else
        json_set_optional(params, "signal", signal_name);
    struct json_object *run = cli_conclude(cli, cli_call(cli, signal_name ? "run.signal" : "run.cancel", params));
    print_line(stdout, PLAIN, "%s: %s", cli_operand(cli), outcome_phrase(run).text);
}

const struct verb verb_kill = {
    .name = "kill",
    .usage = "[OPTIONS] RUN",
    .summary = "End a run and all its processes",
    .details = "They get SIGTERM, and SIGKILL two seconds later. What they wrote stays pending.",
    .main = kill_main,
};
