/* The names that editors and people give to copies of a file. Pure. */
#pragma once

#include "protocol/base/strv.h"

/* Appends each path that `path` may be a backup or an editor's copy of; for most paths, none. */
void backup_originals(const char *path, struct strv *out);
