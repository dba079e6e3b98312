/* A stage is one workspace's part of a store, opened for one job: its trees, their layers, and its run log.
 * docs/storage.md has the layout. Runs as the caller. */
#pragma once

#include "backends/layers/tree.h"
#include "backends/modes/mode.h"
#include "backends/stage/state.h"

#define LAYERS_DIR "data"
#define NEXT_STATE_FILE "state.applied"
#define LIMIT_OPEN_RUNS 256
/* Each layer makes a mount and a failed look-up a little slower, so deeper stacks are merged. */
#define LIMIT_SHALLOW_LAYERS 12
#define RUN_LOG_UNRECORDED 2 /* a value of `live`: the last scan could not be stored */

/* Borrowed, like all that it points to. */
struct stage_spec {
    int store_fd;
    int durable_fd;
    const char *store_path; /* NULL where the caller cannot reach the store by path */
    const char *id;
    const char *source;
    const char *home; /* may be NULL */
    enum stage_mode mode;
    bool is_live; /* the layers are mounted, or commands may be writing them */
    const struct policy *policy;
    const struct progress *progress;
};

/* Stored as it is, and overwritten in place. */
struct run_log {
    int64_t format;
    char boot_id[40];
    int64_t live;     /* commands may be writing, so the top layers may be ahead of their indexes */
    int64_t mounts;   /* names the work directories */
    int64_t writes;   /* counts what run_log_sync() has to catch up with */
    int64_t unsynced; /* the machine went down before it had */
    int64_t since_ns; /* when a run last began with no process alive; see struct record_options */
    struct node git_index;
    int64_t run_count;
    int64_t runs[LIMIT_OPEN_RUNS]; /* when each run that has not ended began, the oldest first */
};

struct stage {
    struct stage_spec spec;
    const struct stage_mode_ops *ops;
    int dir_fd; /* holds the state and the run log, and is locked */
    int run_log_fd;
    struct layer_dirs layer_dirs;
    struct state state;
    struct strv saved_layers; /* those that the state on the disk names */
    struct run_log run_log;
    struct tree trees[TREE_ROLE_COUNT];
    int mode_fds[TREE_ROLE_COUNT];
    size_t tree_count;
    struct strv warnings;
};

/* Both fill a zeroed stage, which needs stage_close() even after a failure. */
int stage_create(const struct stage_spec *spec, const struct mode_setup *setup, struct stage *stage, struct error *err);
int stage_open(const struct stage_spec *spec, struct stage *stage, struct error *err);
/* Opens the layers of an open stage once more, under its lock, to be rearranged while those of `stage` are in use. */
int stage_open_beside(const struct stage *stage, struct stage *other, struct error *err);
void stage_close(struct stage *stage);
#define cleanup_stage CLEANUP(stage_close)
/* Idempotent. With `leave`, its directories may serve another workspace: see leftovers.h. */
int stage_destroy(const struct stage_spec *spec, bool leave, struct error *err);

/* Makes the directories of a new workspace, and opens its trees, for the state that `stage` has been given. */
int stage_lay_out(const struct stage_spec *spec, struct stage *stage, struct error *err);
/* A stage in memory keeps all but its files on the disk, so that a full layer can still be recorded. */
int stage_records_fd(const struct stage_spec *spec);
struct mode_tree stage_mode_tree(struct stage *stage, size_t index);
const char *stage_git_index_path(const struct stage *stage, size_t tree);
int stage_require_source(const struct stage *stage, struct error *err);
/* Refuses mode direct, where nothing is staged. */
int stage_require_layers(const struct stage *stage, const char *action, struct error *err);
int stage_load_masks(struct stage *stage, struct strv *warnings, struct error *err);
/* Whether it holds a change or a checkpoint. */
bool stage_is_pending(const struct stage *stage);

/* An empty layer, which lasts only if it is in a tree when the stage is saved. */
int stage_new_layer(struct stage *stage, struct layer **ret, struct error *err);
/* Gives a tree an empty top layer, and beneath it the layers that `frozen` names. */
int stage_set_layers(struct stage *stage, size_t index, const struct strv *frozen, struct error *err);
/* Writes the trees' layers and the checkpoints as the state, and removes the layers that went out of use. */
int stage_save(struct stage *stage, struct error *err);
/* Writes the same as a state that takes effect once the apply called `apply` has succeeded. */
int stage_save_for_apply(struct stage *stage, const char *apply, struct error *err);
/* Adopts or drops such a state, if there is one, and with it what was proposed for the top layers' indexes. */
int stage_conclude_apply(struct stage *stage, struct error *err);
