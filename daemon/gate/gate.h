/* sandboxd, the gate: it accepts each connection, asks the kernel whose it is, and hands it unread to that user's
 * server. It keeps what spans users. It runs as whoever started it, usually root, on one thread. */
#pragma once

#include <sys/types.h>

#include "protocol/base/io.h"
#include "protocol/wire/gate_messages.h"

struct gate {
    char *state_dir; /* absolute, without links */
    int state_fd;
    char *socket_path; /* NULL if systemd's socket has none */
    char *cgroup_dir;  /* delegated to the daemon, or NULL */

    struct buffer features; /* what the launcher's probe wrote */
    struct buffer config;   /* the payload of GATE_CONFIG */
    struct gate_limits limits;

    struct tenant **tenants; /* one for each user who has state; none is ever removed */
    size_t tenant_count;
    size_t tenant_capacity;

    /* As of the start of this turn of the loop. It leaves out time for which the gate itself was held up, as when the
     * machine was paused, so that no server is blamed for that. */
    int64_t now_ms;
    int stop_signals;
};

extern struct gate gate;

#define TENANT_EACH(item) \
    for (struct tenant **item##_at = gate.tenants, *item = NULL; \
         item##_at != gate.tenants + gate.tenant_count && (item = *item##_at); item##_at++)
