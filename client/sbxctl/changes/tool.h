/* Both sides of some changes as two scratch directories, for a program of the user's that compares directories. */
#pragma once

#include "client/sbxctl/cli.h"

/* `params` select the changes, as for workspace.diff. The shell runs `command` with the older and the newer directory
 * as two more arguments, unless there is no change. Waits for it, and removes them. */
void compare_with_tool(struct cli *cli, struct json_object *params, const char *command);
