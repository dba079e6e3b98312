/* Backend `native`: namespaces, a fresh root, Landlock and seccomp, with no other program involved.
 *
 * A sandbox is built in three steps. The first depends only on who the caller is, so it is done once and inherited; the
 * second is done ahead of time by a blank init; the third, backend_native.prepare, needs the plan, and begins with
 * whichever of the others have not been done. */
#pragma once

#include "backends/confine/sandbox.h"

/* Where a store in memory is mounted, in the state directory. */
#define MEMORY_STORE_NAME "layers"

/* Whether a blank that was made for `model` can serve `plan`. */
bool native_blank_fits(const struct plan *model, const struct plan *plan);
/* The first step. Makes this process the caller; `sandbox` serves every process that is forked from it. */
int native_prepare_template(struct sandbox *sandbox, const struct plan *model, struct error *err);
/* The second, in a process from namespaces_clone(). */
int native_prepare_blank(struct sandbox *sandbox, const struct plan *model, struct error *err);
