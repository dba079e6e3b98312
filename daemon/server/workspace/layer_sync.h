/* What a workspace needs after a reply has gone out: tidying its layers, and making them durable. Runs that follow
 * each other closely share one round. */
#pragma once

#include "daemon/server/workspace/workspace.h"

/* `soon` is for a layer that has grown enough to slow the next run. Does not wait. */
void layer_sync_schedule(struct workspace *workspace, bool soon);
