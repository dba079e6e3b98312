/* Runs, as a stage sees them: what a sandbox is to mount, what each run changed, and whether all that has reached the
 * disk. Runs as the caller. */
#pragma once

#include "backends/layers/change_list.h"
#include "backends/layers/record.h"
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

/* The cursor names the run for run_log_end_run(). */
int run_log_begin_run(struct stage *stage, enum run_start start, struct staging *staging, int64_t *ret_cursor,
                      struct error *err);
/* For a run that began and will never end: a shell's start, once its first command begins. */
void run_log_abandon_run(struct stage *stage, int64_t cursor);
/* The same for the only run of a new workspace, whose layer then needs no scan. */
void run_log_forget_start(struct stage *stage);
/* A cursor of 0 means the oldest run that has not ended. `last` says that no process is left. */
int run_log_end_run(struct stage *stage, int64_t cursor, bool last, struct run_changes *out, struct error *err);
/* Loads the masks, and brings the indexes up to date with a session that is live or was cut short. With `over`, the
 * caller knows that no process is left. */
int run_log_catch_up(struct stage *stage, bool over, struct error *err);
/* stage_open() and that, for whoever is to rearrange the layers. */
int stage_open_current(const struct stage_spec *spec, struct stage *stage, struct error *err);
/* Removes what past sessions left behind. */
void run_log_sweep(struct stage *stage);

/* For stage_open(). After a reboot, finds out whether the layers can be trusted. */
int run_log_load(struct stage *stage, struct error *err);
int run_log_store(struct stage *stage, struct error *err);
/* The layers have changed, and are not on the disk until run_log_sync() has run. */
int run_log_note_write(struct stage *stage, struct error *err);
/* Needs no lock. */
int run_log_sync(const struct stage_spec *spec, struct error *err);

/* How to record a scan when all that is known of the host is its files' times. */
struct record_options run_log_record_options(const struct stage *stage, size_t index, bool live);
/* Records a scan of an overlay's top layer, and stores the index. Returns 1 if that changed. */
int run_log_record(struct stage *stage, size_t index, const struct scan *scan, const struct record_options *options,
                   struct error *err);
/* Scans the top layers, without a keeper. Returns 1 if an index changed. */
int run_log_scan(struct stage *stage, bool live, struct error *err);
/* For run_log_end_run() in mode direct. The tree's layer in `out->earlier` must be open, and takes the report. */
int run_log_report_direct(struct stage *stage, size_t index, const struct mode_run *run, struct run_changes *out,
                          struct error *err);
