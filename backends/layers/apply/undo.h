/* An undo record is an apply turned round: layers whose staged files are what the host had, and whose bases are what
 * the apply wrote. Undoing is applying them, with the same checks, and so leaves such a record in turn: the one that a
 * redo applies. Runs as the caller. */
#pragma once

#include "backends/layers/apply/flush.h"
#include "backends/layers/apply/journal.h"
#include "backends/layers/apply/plan.h"

/* What a record is kept for. */
enum reversal {
    REVERSAL_UNDO,
    REVERSAL_REDO,
};

struct undo {
    char *name;
    char *workspace;
    bool is_snapshot; /* the workspace has a copy of the source that must follow */
    int dir_fd;
    struct tree trees[TREE_ROLE_COUNT];
    size_t tree_count;
};

#define UNDO_NONE ((struct undo){.dir_fd = -1})
#define cleanup_undo CLEANUP(undo_close)

/* A name for a journal, and for the record that it leaves. Names sort by time. */
char *undo_new_name(enum reversal kind);
/* `undo` has its name and workspace; this makes the record, with an empty layer for each root. */
int undo_create(int durable_fd, const struct strv *roots, struct undo *undo, struct error *err);
/* Keeps the host's version of the action's path. `cursor` is at the layer's files. */
int undo_keep(struct cursor *host, const struct action *action, struct cursor *cursor, struct flush *flush);

/* Opens the workspace's latest record of that kind; ERROR_NOT_FOUND if it has none. */
int undo_open_last(int durable_fd, enum reversal kind, const char *workspace, struct undo *out, struct error *err);
/* The id of the workspace that has the latest one for the source, as a new string. */
int undo_find_workspace(int durable_fd, enum reversal kind, const char *source, char **ret, struct error *err);
void undo_close(struct undo *undo);

/* Notes that recovery had to leave a path of the apply to the host. */
int undo_mark_partial(int durable_fd, const char *name);
bool undo_is_of_whole_apply(int durable_fd, const char *name);
void undo_remove(int durable_fd, const char *name);
/* Removes the records that are older, and returns how many. */
int64_t undo_expire(int durable_fd, int64_t age_ms);
