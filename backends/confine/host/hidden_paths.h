/* The paths of the host that a plan hides and grants, by the rules of backends/view/visibility.h. Runs as the caller.
 */
#pragma once

#include "backends/confine/sandbox.h"

/* Those that exist, with links resolved, sorted: the policy's, the daemon's own, and credential stores. */
void hidden_paths_collect(const struct plan *plan, struct strv *out);
/* Refuses a plan with one of those in a staged tree, unless a mask conceals it. */
int hidden_paths_check(const struct sandbox *sandbox, struct error *err);
/* The policy's `write` paths, or its `read` paths, resolved. Warns of those that are left out. */
void granted_paths_collect(struct sandbox *sandbox, bool write, struct strv *out);

/* Whether `path` is one of `directories` or lies beneath one. */
bool any_path_holds(const struct strv *directories, const char *path);
/* Whether one of `paths` is `directory` or lies beneath it. */
bool paths_lie_within(const struct strv *paths, const char *directory);
/* Adds `path` with links resolved, if it exists. */
void paths_add_resolved(struct strv *paths, const char *path);
