/* sbxctl shell: an interactive shell in the workspace. */
#include "client/sbxctl/print.h"
#include "client/sbxctl/verbs.h"
#include "client/sbxctl/verbs/invocation.h"

static int shell_main(struct cli *cli, char **argv)
{
    CLEANUP(invocation_free) struct invocation invocation = {.timeout_ms = 0};
    if (!OPTIONS_PARSE(cli, argv, NO_OPERANDS, INVOCATION_OPTIONS(&invocation)))
        return cli->exit_code;

    /* Which shells exist is decided inside: the user's may lie in a hidden place, or be missing from an image. */
    const char *preferred = getenv("SHELL");
    const char *const words[] = {
        "/bin/sh", "-c",
        "command -v \"$0\" >/dev/null && exec \"$0\"; command -v bash >/dev/null && exec bash; exec sh",
        preferred && *preferred ? preferred : "bash"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        strv_add(&invocation.argv, words[i]);

    invocation.foreground.tty = isatty(STDIN_FILENO);
    if (invocation.foreground.tty && !invocation.quiet && !cli->json)
        print_line(stderr, DIM, "sbxctl: this shell runs in the sandbox; leave it with 'exit' or Ctrl-D");
    return invocation_run(cli, &invocation);
}

const struct verb verb_shell = {
    .name = "shell",
    .usage = "[OPTIONS]",
    .summary = "Open an interactive shell in the workspace",
    .details = "Runs $SHELL, else bash, else sh, on a terminal of the sandbox's own, with no timeout.",
    .runs_command = true,
    .main = shell_main,
};
