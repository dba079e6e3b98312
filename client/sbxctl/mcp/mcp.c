/* sbxctl mcp */
#include "client/sbxctl/verbs.h"

static int mcp_main(struct cli *cli, char **argv)
{
    (void)argv;
    return cli_usage(cli, "this build has no MCP server");
}

const struct verb verb_mcp = {
    .name = "mcp",
    .usage = "[OPTIONS]",
    .summary = "Serve the workspace to a model over MCP, on stdio",
    .main = mcp_main,
};
