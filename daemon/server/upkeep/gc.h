/* Retention: keeps the database, undo data and layers bounded. Pending changes go only when the administrator has set
 * an age for them. */
#pragma once

#include "daemon/server/service/user.h"

struct collected {
    int64_t runs;
    int64_t workspaces;
    int64_t layers;
    int64_t undo;
};

/* One round. With `all`, age does not count: only what holds pending changes stays. Waits. */
int gc_collect(const struct caller *caller, bool all, struct collected *out, struct error *err);

/* Starts a round now, and returns the task that starts one from time to time, and when much has
 * been stored, until it is interrupted. */
struct task *gc_start(void);
