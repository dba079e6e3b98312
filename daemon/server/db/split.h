/* Under root's daemon, release 0.1.0 kept all users in STATE/sandboxd.db. This gives each a database of their own. */
#pragma once

#include "protocol/base/error.h"

/* Runs as root at every start, before any server. Rows are copied as they are, and only their credentials are read.
 *
 * The new databases are built in STATE/users.new. Emptying the old one commits the move, and then that directory is
 * renamed. Killed before the commit it starts over, and after it only renames. The old file stays, empty and in the
 * present format, so that an earlier release refuses this state instead of starting as if there were none. */
int db_split(const char *state_dir, struct error *err);
