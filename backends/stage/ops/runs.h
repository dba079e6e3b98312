/* Runs, as a stage sees them: what a sandbox is to mount, and what each run changed. Runs as the caller. */
#pragma once

#include "backends/layers/changes/change_list.h"
#include "backends/stage/stage.h"
#include "protocol/wire/jobs.h"

/* What one run changed. It borrows from the stage. */
struct run_changes {
    struct change_list list;
    struct strv masked; /* the masked paths that it wrote */
    struct layer *earlier[TREE_ROLE_COUNT];
};

void run_changes_free(struct run_changes *changes);
#define cleanup_run_changes CLEANUP(run_changes_free)

/* The cursor names the run for stage_end_run(). */
int stage_begin_run(struct stage *stage, enum run_start start, const struct run_label *label, struct staging *staging,
                    int64_t *ret_cursor, struct error *err);
/* For a run that began and will never end: a shell's start, once its first command begins. */
void stage_abandon_run(struct stage *stage, int64_t cursor);
/* The same for the only run of a new workspace, whose layer then needs no scan. */
void stage_forget_start(struct stage *stage);
/* A cursor of 0 means the oldest run that has not ended. `last` says that no process is left. */
int stage_end_run(struct stage *stage, int64_t cursor, const struct run_label *label, bool last,
                  struct run_changes *out, struct error *err);
/* Loads the masks, and brings the indexes up to date with runs that are live or were cut short. With `over`, the
 * caller knows that no process is left. */
int stage_catch_up(struct stage *stage, bool over, struct error *err);
/* stage_open() and stage_catch_up(), for whoever is to rearrange the layers. */
int stage_open_current(const struct stage_spec *spec, struct stage *stage, struct error *err);
/* With nothing mounted: removes what past runs left behind, and keeps the stacks of layers shallow. */
int stage_tidy(struct stage *stage, struct error *err);
