/* Standard output through the pager that git would use. */
#pragma once

#include "client/sbxctl/cli.h"

#define PAGER_OPTION(cli) OPTION_FLAG(0, "no-pager", &(cli)->avoids_pager, "Write to the terminal without a pager")

/* Does nothing unless stdout is a terminal, or if it was called before. Quitting the pager ends the program. */
void pager_start(const struct cli *cli);
/* Waits until the user has quit it, and gives stdout back. Returns false if the pager could not be run. */
bool pager_finish(void);
