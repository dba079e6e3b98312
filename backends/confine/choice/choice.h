/* What this host can do, and which backend and mode a request gets. */
#pragma once

#include "protocol/wire/plan.h"

struct feature {
    const char *name;
    bool available;
    char *reason; /* why not; NULL when available */
    char *hint;   /* how to get it; may be NULL */
};

struct host_features;

/* Tries each mechanism for real in throwaway children. Runs in the launcher. `state_dir` is where layers will lie;
 * `cgroup_dir` is the delegated cgroup, or NULL. */
void host_features_probe(const char *state_dir, const char *cgroup_dir, struct buffer *out);

int host_features_decode(struct record *record, struct host_features **ret, struct error *err);
void host_features_free(struct host_features *features);

/* For daemon.info. The answers are borrowed from `features`. */
const struct feature *host_features_list(const struct host_features *features, size_t *ret_count);
const struct feature *host_features_backend(const struct host_features *features, enum backend_id backend);
const struct feature *host_features_mode(const struct host_features *features, enum stage_mode mode);

struct choice_request {
    enum backend_id backend;
    enum stage_mode mode;
    const struct policy *policy;
    uint32_t allowed_backends;    /* a bit for each backend_id that the administrator allows */
    const char *overlay_obstacle; /* why this source cannot be a lower layer, or NULL */
};

struct choice {
    enum backend_id backend;
    enum stage_mode mode;
};

/* Resolves `auto`, and refuses (ERROR_UNAVAILABLE, with the options that would work) a pair that cannot meet the
 * policy. The audit of each run still has the last word. */
int choice_make(const struct host_features *features, const struct choice_request *request, struct choice *ret,
                struct error *err);

/* Whether the backend, having no privilege, needs its workspaces in the store that the caller can reach by path. */
bool backend_needs_open_store(enum backend_id backend);
