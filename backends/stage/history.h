/* Writes a workspace's history: a step for each run, file call and burst of writes, and for whatever else changes the
 * pending work. Nothing here fails its caller: without room, the history is short. Runs as the caller. */
#pragma once

#include "backends/layers/record/record.h"
#include "backends/stage/history_log.h"
#include "backends/stage/stage.h"
#include "protocol/wire/jobs.h"

/* At twice as many steps, or twice as many bytes, the older ones merge into one. */
#define LIMIT_HISTORY_STEPS 1000
#define LIMIT_HISTORY_BYTES (256L * 1024 * 1024)

/* record_scan(), which notes what it finds for the next step. */
int history_record_scan(struct stage *stage, size_t tree, const struct scan *scan, const struct record_options *options,
                        struct error *err);
/* The host's edit is being merged into the item's file. That is no step, but lies between two. */
void history_note_merge(struct stage *stage, const struct tree *tree, const struct item *item,
                        const struct buffer *merged, const struct buffer *new_base);

/* Each comes before the run log hears of it. */
void history_begin_run(struct stage *stage, int64_t cursor, const struct run_label *label);
void history_end_run(struct stage *stage, int64_t cursor, const struct run_label *label, bool last);
/* Makes a step of what live processes have written, if they have paused or have been at it for long; with `at_once`, in
 * any case. Returns in how many milliseconds to ask again, or NEVER. */
int64_t history_end_burst(struct stage *stage, bool at_once);
/* After a reboot. */
void history_repair(struct stage *stage);

/* Around a change of the layers that is no command's. Zero-initialised is empty. */
struct history_edit {
    struct strv paths[TREE_ROLE_COUNT]; /* sorted; whoever edits names all that may change */
    struct entry *before[TREE_ROLE_COUNT];
};

void history_begin_edit(struct stage *stage, struct history_edit *edit);
/* Also after a failure. `subject` may be NULL. Returns the step's number, or 0 if nothing has changed. */
int64_t history_end_edit(struct stage *stage, const struct history_edit *edit, enum history_kind kind,
                         const char *subject);
void history_edit_free(struct history_edit *edit);
#define cleanup_history_edit CLEANUP(history_edit_free)

/* Reads all of it. */
void history_load(const struct stage *stage, struct history *out);
