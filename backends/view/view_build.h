/* Turns a policy and the host into the view (protocol/wire/view.h). Every rule about what a command sees outside the
 * source is in this directory. Runs in the worker, as the caller, on any thread.
 *
 * From the weakest rule to the strongest:
 *   1. system directories are read-only, and /tmp, /var/tmp, /dev/shm and /run are private;
 *   2. the home is private. Unless it is to be empty, it borrows the real one's dot-entries or a list of toolchains,
 * and what those, PATH, the command's variables and git's configuration lead to is shown too, wherever it lies;
 *   3. `read` paths are read-only and `write` paths are the host's own; where they nest, the deeper one counts;
 *   4. credential stores, and the secrets that a search finds, are hidden unless a grant names them; a file of
 *      settings gets a copy without its credentials;
 *   5. the source is staged, whatever lies above it;
 *   6. `hide` and the daemon's own files are hidden, whatever names them. */
#pragma once

#include "protocol/wire/staging.h"
#include "protocol/wire/view.h"

struct view_spec {
    const struct policy *policy; /* after policy_expand_home() */
    const char *home;            /* as the client gave it; may be NULL */
    const struct staging *staging;
    const struct view_request *request;
    bool lists_missing; /* for a question about a path: every credential store gets an entry, present or not */
};

/* Leaves `out` empty if the view has the fingerprint that the request knows. May wait for the disk: the first call for
 * a home or a `read` path searches it. `out` needs freeing even after a failure. */
int view_build(const struct view_spec *spec, struct view *out, struct error *err);

/* Appends the variables that decide a view, of the client's and of those that a request sets. Reads no file. */
void view_select_variables(const struct policy *policy, const struct strv *inherited, const struct strv *explicit,
                           struct strv *out);

/* Replaces "~" in `read`, `write` and `hide`; with no home, such paths are left out. The policy's hash stays. */
void policy_expand_home(struct policy *policy, const char *home);
