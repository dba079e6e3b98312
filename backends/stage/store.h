/* A store as a whole: which layers are still in use, and how much room things take. Runs as the caller. */
#pragma once

#include "backends/stage/stage.h"

/* Removes those of `names` that neither `state` nor, if that is shared, any workspace of the store uses. */
void store_release_layers(int records_fd, struct layer_dirs layer_dirs, struct strv *names, const struct state *state);

struct collection {
    struct strv keep; /* the workspaces that the server knows */
    int64_t min_age_ms;
    int64_t removed_layers;
    struct strv orphans; /* unknown workspaces that hold changes, and so stay */
};

int store_collect(int store_fd, int durable_fd, struct collection *collection, struct error *err);

/* Bytes on the disk. Neither needs a lock. */
int64_t store_usage(int store_fd);
int64_t store_workspace_usage(const struct stage_spec *spec, bool is_exact);
