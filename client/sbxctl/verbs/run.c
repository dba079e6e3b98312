/* sbxctl run: one command in the workspace. */
#include "client/sbxctl/launch.h"
#include "client/sbxctl/verbs.h"

static int run_main(struct cli *cli, char **argv)
{
    CLEANUP(launch_free) struct launch launch = {.timeout_ms = -1};
    if (!OPTIONS_PARSE(cli, argv, OPERANDS(&launch.argv, 0, SIZE_MAX),
                       OPTION_TEXT('c', "command", "SCRIPT", &launch.script, "Run a string through bash"),
                       LAUNCH_OPTIONS(&launch),
                       OPTION_FLAG('d', "detach", &launch.detach, "Print the run's id and leave it running"),
                       OPTION_FLAG('t', "tty", &launch.relay.tty, "Give the command a terminal"),
                       OPTION_FLAG('n', "no-stdin", &launch.relay.no_stdin, "Leave standard input unread"),
                       OPTION_TEXT(0, "escalate", "REASON", &launch.escalate, "Ask for approval, then run unconfined")))
        return cli->exit_code;
    if (launch.script && launch.argv.count > 0)
        return cli_usage(cli, "-c takes the whole script as one argument, but '%s' follows it", launch.argv.items[0]);
    if (!launch.script && launch.argv.count == 0)
        return cli_usage(cli, "no command was given: try 'sbxctl run -- make'");
    if (launch.relay.tty && launch.timeout_ms < 0)
        launch.timeout_ms = 0;
    return launch_run(cli, &launch);
}

const struct verb verb_run = {
    .name = "run",
    .usage = "[OPTIONS] -- ARGV...  or  [OPTIONS] -c SCRIPT",
    .summary = "Run a command; what it writes stays pending",
    .details = "--apply, --discard and --new use a workspace of their own, unless -w names one.\n"
               "The default timeout is 10 minutes, and none with -t.\n\n"
               "Exit status: that of the command; 128+N after signal N; 124 timed out; 125 sbxctl or\n"
               "the sandbox failed; 126 refused or not executable; 127 not found.",
    .runs_command = true,
    .main = run_main,
};
