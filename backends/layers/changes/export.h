/* Writes the staged side of changes into a directory of the caller's. Runs as the caller. */
#pragma once

#include "backends/layers/changes/change_list.h"
#include "backends/layers/fs/progress.h"

/* `directory` is absolute, and must be empty or not exist yet. It may not lie in `forbidden`, which is canonical. */
int change_list_export(const struct change_list *list, const char *directory, const char *forbidden,
                       const struct progress *progress, struct error *err);
