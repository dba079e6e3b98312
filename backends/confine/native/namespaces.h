/* How an init gains the right to mount. Runs with the launcher's credentials.
 *
 * A root caller of a daemon that has CAP_SYS_ADMIN needs nothing. Everybody else gets a user namespace, and it maps
 * no uid but the caller's even when the daemon is root: an overlay reaches its layers with the capabilities of whoever
 * mounted it, and these must not extend to other people's files. */
#pragma once

#include "protocol/wire/credentials.h"

/* Once, in the launcher: finds out whether root's daemon can give its callers user namespaces. */
void namespaces_probe(void);
/* Like fork(), into a new pid namespace and, where one is needed, a new user namespace. */
pid_t namespaces_clone(const struct credentials *caller, struct error *err);
/* The same without the pid namespace. */
pid_t namespaces_fork(const struct credentials *caller, struct error *err);
/* Enters the user namespace that owns the namespace `namespace_fd`, unless the process is in it already. The descriptor
 * comes from a server, so one that the daemon did not make is refused. */
int namespaces_enter_owner(int namespace_fd, struct error *err);
/* Whether this process's capabilities would give an ordinary caller more than their own rights. */
bool namespaces_hold_root_rights(const struct credentials *caller);
/* privilege_assume(), with an empty bounding set. Holding root's rights is refused, unless the host has no user
 * namespaces. There it keeps what makes namespaces and mounts, and nothing that overrides a file's permissions. */
int namespaces_become_caller(const struct credentials *caller, struct error *err);
/* Without CAP_SYS_ADMIN, returns in a child that has a user namespace of its own; the parent waits and exits. */
int namespaces_gain_mount_right(const struct credentials *caller, struct error *err);
/* Why an overlay cannot be mounted for this caller without reaching other users' files, or NULL. */
const char *namespaces_overlay_obstacle(uid_t caller);
