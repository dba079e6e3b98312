/* Runs a computation that cannot be interrupted in a child process, which can be killed. Runs as the caller. */
#pragma once

#include "backends/layers/fs/progress.h"
#include "protocol/base/buffer.h"

/* It sees a copy of the process's memory and none of its descriptors. Other threads' locks stay held in that copy, so
 * it must take none but the allocator's. */
typedef int killable_function(const void *argument, struct buffer *out, struct error *err);

/* Waits for it and appends its output. Meanwhile reports `phase` to `progress`, whose refusal ends it. */
int killable_run(killable_function *function, const void *argument, const struct progress *progress, const char *phase,
                 struct buffer *out, struct error *err);
