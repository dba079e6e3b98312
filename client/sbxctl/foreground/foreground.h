/* Makes a run behave like a local process: its output comes here, and stdin, signals and the window's size go there.
 * Output passes through a filter (filter/filter.h) on its way to a terminal, and is exact anywhere else. */
#pragma once

#include "client/sbxctl/cli.h"

struct foreground_options {
    bool tty;
    bool no_stdin;
};

/* Adds the params for streaming to those of `execute`, sends and frees them, and gives the finished run. Under --json
 * the output is left to the result. *ret_broken_pipe tells whether the run was ended because its output had no reader.
 */
struct json_object *foreground_execute(struct cli *cli, struct json_object *params,
                                       const struct foreground_options *options, bool *ret_broken_pipe);
