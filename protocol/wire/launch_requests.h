/* What a user's server may ask of its launcher. The gate starts that as `sandboxd-launcher UID STATE_DIR [CGROUP_DIR]`,
 * where CGROUP_DIR is a delegated cgroup v2 directory that holds no process.
 *
 * Each request's payload begins with credentials, which must be those of UID and have a voucher (vouchers.h). The
 * launcher never replies on its socket and never blocks on a request. The first descriptor of each request is a socket
 * of its own, on which the answer or EVENT_FAILED arrives. The launcher is a subreaper, so every process of every run
 * descends from it. At the end of its socket it ends them all, and exits. */
#pragma once

#include "protocol/wire/control.h"

#define LAUNCHER_SOCKET_FD 3
#define LAUNCHER_WORKER_FD 4 /* the worker's executable */
/* In place of UID: it sends LAUNCH_DONE with what host_features_probe() wrote, and exits. */
#define LAUNCHER_PROBE "--probe"

enum launch_type {
    /* Credentials. Executes sandboxd-worker as that user, with the request's socket as its descriptor 3. If no
     * overlay can be mounted for that user, the variable SANDBOXD_OVERLAY_OBSTACLE says why. */
    LAUNCH_WORKER = 1,
    /* A plan. fds: control (control.h), stdin, stdout, stderr; then ready.session if the plan joins, else the
     * kept mount's handle if it reuses trees, else the memory store's handle if plan.store is NULL. With a terminal the
     * three streams go unused. If a plan of backend native shares processes, its anchor's pid and network namespaces
     * come last. */
    LAUNCH_RUN,
    /* Credentials. fds: the socket, then the first of ready.session. Starts a helper that is the caller in that
     * session's user namespace, and answers LAUNCH_DONE. On that socket the helper then takes this request with a view,
     * which may be empty, and ready.session: it conceals in the home what the view does not show, has the home's
     * overlay forget its cached names, and answers LAUNCH_DONE. */
    LAUNCH_REFRESH,
    /* Credentials, then int: a size in bytes. Makes a tmpfs that belongs to the user and lives as long as its
     * descriptors. Answers LAUNCH_DONE with fds: the root directory, then a handle that is opaque to the server. */
    LAUNCH_MEMORY_STORE,
    /* Credentials, then int: a range of pids. fds: the socket, then the first descriptor of the workspace's session or
     * memory store, if it has either. Starts an anchor (daemon/launcher/anchor.c), which answers LAUNCH_DONE
     * with the fds of enum anchor_fd, and lives until the socket ends. */
    LAUNCH_ANCHOR,
    /* Credentials, then int: whether the store is in memory. fds: the socket, that store's handle if so, and then the
     * handle of a session or a kept mount. Answers LAUNCH_DONE with fds: the helper's pidfd, then the handle of the
     * kept mount. Until the socket ends, it then takes the requests of protocol/wire/mount_requests.h. */
    LAUNCH_MOUNT_HELPER,
};

#define LAUNCH_DONE 200
