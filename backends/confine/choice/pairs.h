/* What the probe found out about each mechanism, and the backends and modes that follow from that. */
#pragma once

#include "protocol/wire/plan.h"

struct feature {
    const char *reason; /* why it is missing; NULL when it is available */
    const char *hint;   /* how to get it; may be NULL */
};

struct host_features {
    struct feature mechanisms[MECHANISM_COUNT];
};

extern const char *const mechanism_names[MECHANISM_COUNT];

/* Tries each mechanism for real in throwaway children. Runs in the launcher. `state_dir` is where layers will lie;
 * `cgroup_dir` is the delegated cgroup, or NULL. */
void host_features_probe(const char *state_dir, const char *cgroup_dir, struct buffer *out);
/* Once in a process: the texts are never freed. */
int host_features_decode(struct record *record, struct host_features *out, struct error *err);

/* Why the backend cannot run at all on this host, or NULL. */
const struct feature *backend_obstacle(const struct host_features *features, enum backend_id backend);
/* Why no backend can have the mode on this host, or NULL. */
const struct feature *mode_obstacle(const struct host_features *features, enum stage_mode mode);
/* Why the two cannot work together on this host, or NULL. Neither is `auto`. */
const struct feature *pair_obstacle(const struct host_features *features, enum backend_id backend,
                                    enum stage_mode mode);
