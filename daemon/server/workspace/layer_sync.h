/* What a workspace needs after a reply has gone out: tidying its layers, and making them durable. Runs that follow
 * each other closely share one round. */
#pragma once

#include "daemon/server/workspace/workspace.h"

enum sync_cause {
    SYNC_AT_ONCE, /* a layer has grown enough to slow the next run */
    SYNC_AFTER_CALL,
    SYNC_AFTER_KEEPER, /* it has recorded or carried something; a build may be under way, which a sync would slow */
};

/* Does not wait. */
void layer_sync_schedule(struct workspace *workspace, enum sync_cause cause);
