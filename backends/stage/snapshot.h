/* Keeps the working copy of a STAGED_DIRECTORY mode and the layers in step. The layers are the truth; the copy only
 * shows them. Runs as the caller. */
#pragma once

#include "backends/layers/record/record.h"
#include "backends/stage/stage.h"

/* From the copy to the top layer, after commands wrote. Returns 1 if the index changed. */
int snapshot_record(struct stage *stage, size_t index, const struct record_options *options, struct error *err);

/* What an announced path holds afterwards, if it is then not pending. Stored. */
enum snapshot_source {
    SNAPSHOT_FROM_LAYERS = 'l', /* what it held when the copy was made */
    SNAPSHOT_FROM_HOST = 'h',
    SNAPSHOT_FROM_COPY = 'c', /* what commands see now */
};

/* Notes, before the layers or the host are changed by something other than a command, which paths that will touch. */
int snapshot_announce(int durable_fd, const char *id, size_t tree, const struct strv *paths,
                      enum snapshot_source source, struct error *err);
/* From the layers to the copy, for the announced paths. Safe to repeat, so a crash only delays it. */
int snapshot_catch_up(struct stage *stage, struct error *err);
void snapshot_forget(int durable_fd, const char *id);
