/* The home directory as bubblewrap can make it: a private directory, in which each visible directory of the real home
 * is an overlay and each visible file is read-only. Runs as the caller. */
#pragma once

#include "backends/confine/inner/mounts.h"

/* With no `overlays`, directories are read-only too, and caches are left out. */
int bwrap_add_home(struct mounts *mounts, const struct sandbox *sandbox, bool overlays, struct error *err);
