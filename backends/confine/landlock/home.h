/* A home without an overlay: a private directory of links to what the view shows of the real one. What the links lead
 * to is read-only but for `write` paths; caches and new files are private. Runs as the caller. */
#pragma once

#include "protocol/wire/view.h"

/* Adds the links that are missing, and removes outdated ones unless live runs share the home. The command has written
 * in `private_home`, so no link in it is followed. */
int home_populate(const struct view *view, const char *private_home, bool is_shared, struct error *err);
