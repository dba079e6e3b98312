/* sbxctl mcp */
#include "client/sbxctl/mcp/server.h"
#include "client/sbxctl/verbs.h"

static int mcp_main(struct cli *cli, char **argv)
{
    cleanup_target struct target target = {0};
    cleanup_strv struct strv hosts = {0};
    cleanup_strv struct strv env = {0};
    if (!OPTIONS_PARSE(cli, argv, NO_OPERANDS, TARGET_OPTIONS(&target), SETUP_OPTIONS(&target),
                       OPTION_LIST(0, "allow-net", "HOST", &hosts, "Let commands reach HOST, *.HOST or HOST:PORT"),
                       OPTION_LIST('e', "env", "NAME[=VALUE]", &env, "Set a variable, or pass this one on")))
        return cli->exit_code;
    cli->json = false; /* stdout is the host's */

    CLEANUP(context_close) struct tool_context context = {.cli = cli, .env = &env};
    if (context_open(&context, &target, &hosts) < 0 || server_run(&context) < 0)
        return cli_fail(cli);
    return EXIT_SUCCESS;
}

const struct verb verb_mcp = {
    .name = "mcp",
    .usage = "[OPTIONS]",
    .summary = "Serve the workspace to a model over MCP, on stdio",
    .details = "The model can run commands and read and edit files in the workspace. It cannot apply: review its\n"
               "work with 'sbxctl diff' and 'sbxctl apply'. These options alone set the workspace's policy, which is\n"
               "the preset agent unless --policy is given.",
    .main = mcp_main,
};
