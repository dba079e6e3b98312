/* Sandboxes that are built before their run is asked for. When a one-shot run repeats the shape of an earlier one, its
 * end orders a standby: a new workspace that nobody can name, with a whole sandbox that has been audited and waits for
 * CONTROL_GO. The next run of that shape gets it, if the worker finds that the host still is as the sandbox took it to
 * be. A standby serves one run. */
#pragma once

#include "daemon/core/shape.h"

struct standby {
    struct link link;
    struct sandbox *sandbox;
    int streams[3]; /* the daemon's ends of its pipes */
    int64_t epoch;
    pid_t launcher;
};

/* Notes the request's shape in `spec`, if a standby could serve it. With one that can now, sets spec->standby and
 * returns a new reference to its workspace, which is the caller's from here on. After NULL the run goes the ordinary
 * way. */
struct workspace *standby_take(const struct caller *caller, const struct workspace_wish *wish, struct run_spec *spec);
/* Frees a standby, and ends its sandbox unless that has been taken out. Does not wait. */
void standby_release(struct standby **pointer);

/* Whether runs of this shape, which may be NULL, come one after another. */
bool standby_is_in_demand(const struct shape *shape);
/* At the end of a run; takes its shape. Does not wait. */
void standby_replenish(struct run *run);
/* Ends those of a user, or with NULL all. Does not wait. */
void standbys_dismiss(const struct user *user);
