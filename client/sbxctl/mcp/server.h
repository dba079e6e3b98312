/* The methods of the Model Context Protocol, in the revisions that begin with `initialize` and in the stateless ones,
 * whose every request names its revision. */
#pragma once

#include "client/sbxctl/mcp/context.h"

/* Serves stdin until the host leaves. */
int server_run(struct tool_context *context);
