/* How a long job tells how far it is and learns that it should stop. A NULL `struct progress` is allowed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/base/error.h"

struct progress {
    /* `total` is 0 when unknown. Returns false to stop the job. Costs a system call; call it from the job's thread. */
    bool (*report)(void *context, const char *phase, int64_t done, int64_t total);
    void *context;
};

static inline int progress_report(const struct progress *progress, const char *phase, int64_t done, int64_t total,
                                  struct error *err)
{
    if (!progress || progress->report(progress->context, phase, done, total))
        return 0;
    return error_set(err, -ECANCELED, "stopped while %s", phase);
}

/* For loops over files: reports on every 64th. */
static inline int progress_step(const struct progress *progress, const char *phase, size_t done, size_t total,
                                struct error *err)
{
    return done % 64 ? 0 : progress_report(progress, phase, (int64_t)done, (int64_t)total, err);
}
