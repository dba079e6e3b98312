/* For backends whose sandbox another program builds. The launcher's executable is started once more inside it, as
 * pid 1, and does there all that a native init does: evidence, terminals, shells, supervision.
 *
 *     server <-> outer init (outer.h) <-> inner init <-> command
 *
 * The outer init starts the tool, sends INNER_CONTEXT and INNER_RUN, and then passes messages on in both directions.
 * The caller can tamper with the inner init, so it is never given a descriptor that carries the launcher's rights. */
#pragma once

#include "backends/confine/sandbox.h"

#define INNER_OPTION "--inner"

enum inner_type {
    /* Whether the run has a cgroup, host facts, warnings, the writable mount points, and what to find at some of them.
     * fds: that cgroup, then the dial channel of a session that is joined; each only if there is one. */
    INNER_CONTEXT = 300,
    /* A plan. fds: the three streams. */
    INNER_RUN,
    /* From the command's process. fds: a socket that it made. Asks to be moved into the run's cgroup, and is answered
     * with a byte on that socket if it was. */
    INNER_ADMIT,
};
