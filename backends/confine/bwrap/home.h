/* The view's home as bubblewrap can make it: a private directory, in which each borrowed directory is an overlay and
 * each borrowed file is read-only. Runs as the caller. */
#pragma once

#include "backends/confine/inner/mounts.h"

/* Adds the borrowed entries. With no `overlays`, directories are read-only too, and caches are left out. */
int bwrap_borrow_home(struct mounts *mounts, bool overlays, struct error *err);
