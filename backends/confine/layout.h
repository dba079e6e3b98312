/* Which parts of the host a sandbox shows, as data that every backend and policy.check_path share. */
#pragma once

#include "protocol/base/strv.h"

/* Shown read-only where they exist. Absolute; ends with NULL. */
extern const char *const layout_system_paths[];
/* Credential stores and histories, relative to the home directory; ends with NULL. */
extern const char *const layout_home_secrets[];

/* Whether the entry `name` at the top of `home` is shown: a dot-entry, or one that holds a directory of `path_variable`
 * (which may be NULL). layout_home_secrets are hidden all the same. */
bool layout_home_shows(const char *home, const char *name, const char *path_variable);
/* The existing paths under `home` that hold credentials, absolute and with links resolved. */
void layout_find_home_secrets(const char *home, struct strv *out);
/* What lies under /etc that not everybody may read. Root owns these even without capabilities. */
void layout_find_system_secrets(struct strv *out);
