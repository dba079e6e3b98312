/* A home without an overlay: a private directory of links to what the view borrows of the real one. What the links lead
 * to is read-only; caches and new files are private. Runs as the caller. */
#pragma once

#include "protocol/wire/view.h"

/* Adds the links that are missing. The command has written in `private_home`, so no link in it is followed. */
int home_populate(const struct view *view, const char *private_home, struct error *err);
