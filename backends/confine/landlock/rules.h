/* A view as a Landlock ruleset. Runs as the caller. */
#pragma once

#include "backends/confine/sandbox.h"

/* `own` are the workspace's directories, resolved. They are writable, although the state directory is hidden. */
void grants_list_own(const struct sandbox *sandbox, struct strv *out);
bool grants_allow_write(const struct sandbox *sandbox, const struct strv *own, const char *path);
int grants_enforce(const struct sandbox *sandbox, const struct strv *own, struct error *err);
