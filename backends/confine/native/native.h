/* Backend `native`: namespaces, a fresh root, Landlock and seccomp, with no other program involved.
 *
 * A sandbox is built in two halves. The first depends only on who the caller is, so a spare init does it ahead of
 * time; the second, backend_native.prepare, needs the whole plan. */
#pragma once

#include "backends/confine/init/sandbox.h"

extern const struct backend backend_native;

/* Whether a spare that was made for `model` can serve `plan`. */
bool native_spare_fits(const struct plan *model, const struct plan *plan);
/* The first half, in a process from namespaces_clone(). */
int native_prepare_spare(struct sandbox *sandbox, const struct plan *model, struct error *err);
