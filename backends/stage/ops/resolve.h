/* Settles one conflict inside the workspace, and leaves the host alone. Opens the stage itself. Runs as the caller. */
#pragma once

#include "backends/stage/ops/report.h"
#include "backends/stage/stage.h"

enum resolution {
    TAKE_HOST,
    TAKE_WORKSPACE,
    TAKE_MARKERS,
};

/* `path` is spelled as in a patch. */
int resolve_conflict(const struct stage_spec *spec, const char *path, enum resolution take, struct report *out,
                     struct error *err);
