/* What the probe found out about each mechanism, and the backends and modes that follow from that. */
#pragma once

#include "backends/confine/choice/choice.h"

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
