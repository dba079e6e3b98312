/* What runs leave in the background, in workspaces with `shared_processes`. The run has ended, but its sandbox stays a
 * member of the session, and keeps the run's place (admission.h), until its last process is gone. */
#pragma once

#include "daemon/server/run/run.h"

/* For a run whose command has ended before its other processes. Returns false if those are to end with it. Otherwise
 * takes over the sandbox, and gives the scan of the command (sandbox.h). Waits. */
bool background_adopt(struct run *run, struct json_object **ret_scan);
/* Ends what the run has left, if anything, and waits for that. */
void background_end(const struct run *run);
/* For the server's end. Does not wait. */
void background_end_all(void);
