/* Which pids a sandbox's processes get. Ordinarily a sandbox has a pid namespace of its own, and in it a range of pids
 * that no other live sandbox of the workspace has. With `shared_processes`, the runs and shells of backend native are
 * all in the namespace of one anchor (daemon/launcher/anchor.c), which lives as long as any of them. */
#pragma once

#include "daemon/server/workspace/sandbox.h"

struct anchor {
    int64_t references; /* the sandboxes in its namespace */
    int control_fd;
    struct fd_list fds; /* see enum anchor_fd */
};

/* Whether a workspace of this backend can have `shared_processes`; if not, ERROR_UNAVAILABLE. */
int pids_check_sharing(enum backend_id backend, struct error *err);

/* With the lock held, for a new member of the session: gives it a range or the anchor. Waits if it must start that. */
int pids_assign(const struct caller *caller, struct sandbox *sandbox, struct error *err);
/* After its init has been killed: ends the processes that it had, and waits for that. */
void pids_end_orphans(struct sandbox *sandbox);
/* Once its init is gone. For the last sandbox of an anchor, waits until that is gone too. */
void pids_release(struct sandbox *sandbox);
