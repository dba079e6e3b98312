/* sbxctl run: one command in the workspace. */
#include "client/sbxctl/verbs.h"
#include "client/sbxctl/verbs/invocation.h"

static int run_main(struct cli *cli, char **argv)
{
    CLEANUP(invocation_free) struct invocation invocation = {.timeout_ms = -1};
    if (!OPTIONS_PARSE(
            cli, argv, OPERANDS(&invocation.argv, 0, SIZE_MAX),
            OPTION_TEXT('c', "command", "SCRIPT", &invocation.script, "Run a string through bash"),
            INVOCATION_OPTIONS(&invocation),
            OPTION_FLAG('d', "detach", &invocation.detach, "Print the run's id and leave it running"),
            OPTION_FLAG('t', "tty", &invocation.foreground.tty, "Give the command a terminal"),
            OPTION_FLAG('n', "no-stdin", &invocation.foreground.no_stdin, "Leave standard input unread"),
            OPTION_TEXT(0, "escalate", "REASON", &invocation.escalate, "Ask for approval, then run unconfined")))
        return cli->exit_code;
    if (invocation.script && invocation.argv.count > 0)
        return cli_usage(cli, "-c takes the whole script as one argument, but '%s' follows it",
                         invocation.argv.items[0]);
    if (!invocation.script && invocation.argv.count == 0)
        return cli_usage(cli, "no command was given: try 'sbxctl run -- make'");
    if (invocation.foreground.tty && invocation.timeout_ms < 0)
        invocation.timeout_ms = 0;
    return invocation_run(cli, &invocation);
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
