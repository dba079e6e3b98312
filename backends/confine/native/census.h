/* Finds the processes that work in a kept mount, and what they hold and watch there. Runs as the caller. */
#pragma once

#include <sys/types.h>

#include "protocol/wire/mount_requests.h"
#include "protocol/wire/staging.h"

struct census_district {
    pid_t ancestor;    /* of every sandbox */
    struct strv paths; /* where sandboxes see each tree */
    dev_t devices[LIMIT_STAGED_TREES];
};

void census_take(const struct census_district *district, bool with_details, struct census *out);
