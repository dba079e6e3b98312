/* The mechanisms that backends and modes are built from, and what the probe found out about each. */
#pragma once

#include "backends/confine/choice/choice.h"

enum mechanism {
    MECHANISM_NAMESPACES,      /* the daemon can make them: by privilege, or inside a user namespace */
    MECHANISM_USER_NAMESPACES, /* an ordinary user can make one, and mount in it */
    MECHANISM_OVERLAY,
    MECHANISM_TMPFS_XATTRS,
    MECHANISM_SECCOMP,
    MECHANISM_LANDLOCK,
    MECHANISM_BWRAP,
    MECHANISM_BWRAP_OVERLAY,
    MECHANISM_CONTAINER_ENGINE,
    MECHANISM_CGROUP,
    MECHANISM_COUNT,
};

struct host_features {
    struct feature mechanisms[MECHANISM_COUNT];
    struct feature backends[BACKEND_COUNT];
    struct feature modes[MODE_COUNT];
};

/* Why the backend cannot run at all on this host, or NULL. */
const struct feature *backend_obstacle(const struct host_features *features, enum backend_id backend);
/* Why the two cannot work together on this host, or NULL. Neither is `auto`. */
const struct feature *pair_obstacle(const struct host_features *features, enum backend_id backend,
                                    enum stage_mode mode);
