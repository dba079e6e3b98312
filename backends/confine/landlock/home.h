/* A home without an overlay: a private directory of links to the visible entries of the real one. What the links lead
 * to is read-only; caches and new files are private. Runs as the caller. */
#pragma once

#include "protocol/wire/plan.h"

/* The names at the top of the real home that the policy shows. */
void home_list_shown(const struct plan *plan, struct strv *out);
/* Where git's configuration really is, if a dotfile manager has linked it into a directory that is not shown. */
void home_list_linked_identity(const struct plan *plan, const struct strv *hidden, struct strv *out);
/* Whether tools fail when they cannot write this entry, and lose nothing when it starts empty. */
bool home_is_cache(const char *name);
/* Adds the links that are missing. The command has written in `private_home`, so no link in it is followed. */
int home_populate(const struct plan *plan, const char *private_home, struct error *err);
