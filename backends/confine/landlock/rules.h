/* The Landlock ruleset of a plan. Runs as the caller. */
#pragma once

#include "backends/confine/sandbox.h"

/* What the command may read and write, absolute and with links resolved. `denied` is left out of whatever lies above
 * it.
 */
struct grants {
    struct strv system;
    struct strv read;
    struct strv write;
    struct strv denied;
    struct strv own; /* the workspace's directories, which are writable although the state directory is denied */
    char *home;      /* the real one, or NULL */
};

void grants_collect(struct sandbox *sandbox, struct grants *out);
bool grants_allow_write(const struct grants *grants, const char *path);
int grants_enforce(const struct grants *grants, const struct plan *plan, struct error *err);
