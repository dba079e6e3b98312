/* Keeps `struct run_log`, which says whether commands may have written more than the indexes know, and whether the
 * layers have reached the disk. Layers are mounted `volatile` and no run waits for the disk, so a reboot may cut off
 * what was written last. Such a workspace is flagged `unsynced` until its changes are gone. Runs as the caller. */
#pragma once

#include "backends/layers/record/record.h"
#include "backends/stage/stage.h"

/* For stage_open(). After a reboot, finds out whether the layers can be trusted. */
int run_log_load(struct stage *stage, struct error *err);
int run_log_write(struct stage *stage, struct error *err);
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
