/* Which backend and mode a request gets. */
#pragma once

#include "backends/confine/choice/pairs.h"

struct choice_request {
    const struct host_features *features;
    enum backend_id backend;
    enum stage_mode mode;
    const struct policy *policy;
    uint32_t allowed_backends;    /* a bit for each backend_id that the administrator allows */
    const char *overlay_obstacle; /* why this source cannot be a lower layer, or NULL */
};

struct choice {
    enum backend_id backend;
    enum stage_mode mode;
};

/* Resolves `auto`, and refuses (ERROR_UNAVAILABLE, with the options that would work) a pair that cannot meet the
 * policy. The audit of each run still has the last word. */
int choice_make(const struct choice_request *request, struct choice *ret, struct error *err);
