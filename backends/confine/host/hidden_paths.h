/* The host's paths that a confined command must not reach, wherever they lie. Runs as the caller. */
#pragma once

#include "backends/confine/plan.h"

/* Those that exist, with links resolved, sorted: the policy's, the daemon's own, and credential stores. */
void hidden_paths_collect(const struct plan *plan, struct strv *out);

/* Whether `path` is one of `directories` or lies beneath one. */
bool paths_contain(const struct strv *directories, const char *path);
/* Whether one of `paths` is `directory` or lies beneath it. */
bool paths_lie_within(const struct strv *paths, const char *directory);
/* Adds `path` with links resolved, if it exists. */
void paths_add_resolved(struct strv *paths, const char *path);
