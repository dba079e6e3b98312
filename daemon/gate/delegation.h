/* The cgroup that the service manager has delegated to the daemon, if any. */
#pragma once

/* Moves the daemon into a leaf of it, since only a cgroup without processes can hand controllers to its children, and
 * returns its directory. Returns NULL, having touched nothing, unless the cgroup is marked as delegated and holds the
 * daemon alone. */
char *delegation_claim(void);
