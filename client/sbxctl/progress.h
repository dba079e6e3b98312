/* The workspace.progress notifications of a long request, on stderr: one line that is rewritten on a terminal, a line
 * every few seconds elsewhere. A request that ends soon shows nothing. */
#pragma once

#include "client/lib/sbx.h"

/* Ignores other messages. */
void progress_update(const struct sbx_message *message);
/* Erases the line. */
void progress_finish(void);
