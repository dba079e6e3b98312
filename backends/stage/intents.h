/* Putting a file into a live layer and recording it in the index are two steps. After a crash between them, the file
 * would read as the work of a command. So the entry is first noted here, and the next to open the stage adopts each
 * one that the layer bears out. Runs as the caller. */
#pragma once

#include "backends/stage/stage.h"

/* `temporary` is a path in the layer that is to go after a crash; it may be NULL. `fd` starts as -1, and is the
 * caller's to close. */
int intents_add(const struct stage *stage, int *fd, size_t tree, const char *path, const struct entry *entry,
                const char *temporary);
/* Once the indexes are stored. */
void intents_clear(const struct stage *stage);
int intents_recover(struct stage *stage, struct error *err);
