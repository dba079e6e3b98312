/* A view as a Landlock ruleset. Runs as the caller. */
#pragma once

#include "backends/confine/sandbox.h"

struct grants {
    const struct sandbox *sandbox;
    struct strv own; /* the workspace's directories, resolved; writable, although the state directory is hidden */
};

void grants_collect(const struct sandbox *sandbox, struct grants *out);
bool grants_allow_write(const struct grants *grants, const char *path);
int grants_enforce(const struct grants *grants, struct error *err);
