/* sbxctl kill: ends or signals a run. */
#include <string.h>

#include "client/sbxctl/options.h"
#include "client/sbxctl/outcome.h"
#include "client/sbxctl/verbs.h"

static int kill_main(struct cli *cli, char **argv)
{
    cleanup_strv struct strv id = {0};
    const char *signal_name = NULL;
    if (!OPTIONS_PARSE(cli, argv, OPERANDS(&id, 1, 1),
                       OPTION_TEXT('s', "signal", "SIGNAL", &signal_name, "Only send this signal, by name or number")))
        return cli->exit_code;

    struct json_object *params = json_new_object();
    json_set_string(params, "run", id.items[0]);
    if (signal_name && !signal_name[strspn(signal_name, "0123456789")])
        json_set_int(params, "signal", strtol(signal_name, NULL, 10));
    else if (signal_name)
        json_set_string(params, "signal", signal_name);
    cleanup_json struct json_object *run = NULL;
    if (cli_call(cli, signal_name ? "run.signal" : "run.cancel", params, &run) < 0)
        return cli_fail(cli);
    if (!cli_print_json(cli, run))
        print_line(stdout, PLAIN, "%s: %s", id.items[0], outcome_phrase(run).text);
    return EXIT_SUCCESS;
}

const struct verb verb_kill = {
    .name = "kill",
    .usage = "[OPTIONS] RUN",
    .summary = "End a run and all its processes",
    .details = "They get SIGTERM, and SIGKILL two seconds later. What they wrote stays pending.",
    .main = kill_main,
};
