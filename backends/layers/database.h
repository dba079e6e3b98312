/* A SQLite database X and its X-wal, X-journal and X-shm are one unit: a log only makes sense beside the very database
 * that it was written for, so the files are never taken from different sides. Runs as the caller. */
#pragma once

#include "backends/layers/tree.h"

/* The order of a unit's names. */
enum database_member {
    DATABASE_MAIN,
    DATABASE_WAL,
    DATABASE_JOURNAL,
    DATABASE_SHM, /* an index of the log, which SQLite rebuilds */
    DATABASE_MEMBER_COUNT,
};

/* Whether `path` is a member of a unit, going by the database's header in the layers, the host or a snapshot. If so,
 * adds all four names to the empty `out_members`, whether or not they exist. Costs at least a stat. */
bool database_find_unit(const struct tree *tree, const char *path, struct strv *out_members);
/* Whether the workspace has real work in the unit: the database is a change, or a log is one and is not empty on both
 * sides. */
bool database_is_changed(const struct tree *tree, const struct strv *members);

/* Two tests without a system call, for passes over many files. */
bool database_has_companion_name(const char *path);
bool database_has_fitting_size(const struct node *node);
