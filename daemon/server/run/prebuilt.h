/* Sandboxes that are built before their run is asked for. When a one-shot run repeats the key of an earlier one, its
 * end orders a prebuilt sandbox: a new workspace that nobody can name, with a whole sandbox that has been audited and
 * waits for CONTROL_GO. The next run of that key gets it, if the worker finds the same masks, and a view with the
 * same fingerprint. A prebuilt sandbox serves one run. */
#pragma once

#include "daemon/server/run/prebuilt_key.h"

struct prebuilt {
    struct link link;
    struct sandbox *sandbox;
    int streams[3]; /* the server's ends of its pipes */
    int64_t epoch;
};

/* Notes the request's key in `spec`, if a prebuilt sandbox could serve it. With one that can now, sets spec->prebuilt
 * and returns a new reference to its workspace, which is the caller's from here on. After NULL the run goes the
 * ordinary way. */
struct workspace *prebuilt_take(const struct caller *caller, const struct workspace_spec *wanted,
                                struct run_spec *spec);
/* Frees a prebuilt sandbox, and ends its sandbox unless that has been taken out. Does not wait. */
void prebuilt_release(struct prebuilt **pointer);

/* Whether runs of this key, which may be NULL, come one after another. */
bool prebuilt_is_in_demand(const struct prebuilt_key *key);
/* At the end of a run; takes its key. Does not wait. */
void prebuilt_replenish(struct run *run);
/* Ends them all. Does not wait. */
void prebuilts_dismiss(void);
